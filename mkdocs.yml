site_name: warpvet
site_dir: build/site
use_directory_urls: false
theme:
  name: readthedocs
  # It would be fetched from another site.
  highlightjs: false
hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/
strict: true
validation:
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Guides:
      - Tutorial: tutorial.md
      - For a library: for-libraries.md
      - For a trainer: for-trainers.md
      - For a model: for-models.md
      - troubleshooting.md
      - glossary.md
  - The verifier:
      - Usage: usage.md
      - Benchmark tasks: benchmark-tasks.md
      - Kernel languages: languages.md
      - CUDA extensions: cuda.md
      - Levels and contracts: contracts.md
      - Gates: gates.md
      - Judging: judging.md
      - Simulator: simulator.md
      - Timing: timing.md
      - Integrations: integrations.md
      - Audit: audit.md
      - Harnesses: harnesses.md
      - Containment: containment.md
      - Formats: formats.md
  - The recurrences:
      - Reference: recurrence.md
      - Training: training.md
      - Serving: serving.md
      - Kernels: kernels.md
  - Measurements:
      - benchmarks.md
      - Real kernels: real-kernels.md
      - Production kernels: production-kernels.md
      - Error rates: error-rates.md
  - Changing warpvet:
      - architecture.md
      - developing.md
      - extending.md
      - adding-a-format.md
