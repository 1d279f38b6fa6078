# The tools are those of .venv, so a commit is held to the same versions as `make lint`.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, pyi]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^(python|bench)/.*\.pyi?$
        pass_filenames: false
      - id: clang-format
        name: clang-format
        entry: .venv/bin/clang-format -i
        language: system
        files: ^(src|include|tests|examples)/.*\.([ch]pp|cuh?)$
      - id: docs
        name: links in the docs
        entry: make docs
        language: system
        files: ^(docs/|mkdocs\.yml$)
        pass_filenames: false
