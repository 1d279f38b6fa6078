# Every target sets up what it needs under .venv and build.
PYTHON ?= $(shell command -v python3.12 >/dev/null && python3.12 -c '' 2>/dev/null && echo python3.12 || echo python3)
BIN := .venv/bin
TOOLS := torch==2.11.* triton==3.6.* scikit-build-core nanobind cmake ninja pytest pytest-xdist hypothesis \
         ruff mypy clang-format==19.* clang-tidy==19.*
# The calibration compiles against CuTe, and needs none of this package's Python.
HEADERS := nvidia-cutlass==4.2.0.0
INSTALLED := .venv/installed
SOURCES := $(shell find src tests/cpp cmake -type f) CMakeLists.txt pyproject.toml
HOST_CPP = $(shell $(BIN)/python -c "import json; print(*(u['file'] for u in json.load(open('build/compile_commands.json')) \
           if u['file'].startswith(('$(CURDIR)/src/', '$(CURDIR)/tests/'))))")

.PHONY: build demo test test-full test-cpp fuzz lint format

build: $(INSTALLED)

.venv/tools: Makefile
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(foreach tool,$(TOOLS),'$(tool)')
	$(BIN)/python -m pip install --quiet --no-deps $(HEADERS)
	touch $@

$(INSTALLED): .venv/tools $(SOURCES)
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m pip install --quiet --no-build-isolation --editable . \
	    -Cbuild-dir=build -Ccmake.define.WARPVET_TESTS=ON -Cbuild.targets=_native
	touch $@

# The first kernel is wrong, so its exit status is 1.
demo: build
	$(BIN)/warpvet check examples/softplus.py examples/softplus_overflows.py --allow no-kernel; test $$? -eq 1
	$(BIN)/warpvet check examples/softplus.py examples/softplus_right.py --allow no-kernel

test-cpp: build
	$(BIN)/cmake --build build --target warpvet_tests
	build/tests/cpp/warpvet_tests --gtest_brief=1

test: test-cpp
	$(BIN)/pytest -n 2 -m "not slow"

test-full: test-cpp
	$(BIN)/pytest -n 2

# Needs clang with libFuzzer.
fuzz:
	mkdir -p build/fuzz/corpus && cp tests/fuzz/sample.ptx build/fuzz/corpus
	clang++ -std=c++20 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -Isrc \
	    tests/fuzz/ptx_parser.cpp src/ptx/*.cpp -o build/fuzz/ptx_parser
	cd build/fuzz && ./ptx_parser -max_total_time=60 corpus

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	find src tests/cpp tests/fuzz -name '*.[ch]pp' -o -name '*.cu' | xargs $(BIN)/clang-format --dry-run --Werror
	echo $(HOST_CPP) | xargs -n 4 -P "$$(nproc)" $(BIN)/clang-tidy -p build --quiet

format: .venv/tools
	$(BIN)/ruff check --select I --fix --quiet .
	$(BIN)/ruff format --quiet .
	find src tests/cpp tests/fuzz -name '*.[ch]pp' -o -name '*.cu' | xargs $(BIN)/clang-format -i
