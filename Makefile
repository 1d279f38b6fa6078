# Every target sets up what it needs under .venv and build.
PYTHON ?= $(shell command -v python3.12 >/dev/null && python3.12 -c '' 2>/dev/null && echo python3.12 || echo python3)
BIN := .venv/bin
TOOLS := torch==2.11.* triton==3.6.* scikit-build-core nanobind cmake ninja pytest pytest-xdist hypothesis \
         aiohttp charset-normalizer markdown-it-py matplotlib ray playwright transformers==5.17.* types-tqdm ruff mypy \
         mcp==2.* mkdocs==1.6.* pre-commit clang-format==19.* clang-tidy==22.* types-PyYAML \
         helion==1.5.0 tilelang==0.1.16 nvidia-cutlass-dsl==4.9.1
# The calibration compiles against CuTe, and needs none of this package's Python.
HEADERS := nvidia-cutlass==4.2.0.0
INSTALLED := .venv/installed
WITH_TOOLS := PATH="$(CURDIR)/$(BIN):$$PATH"
BUILD_SETTINGS := --quiet --no-build-isolation -Cbuild-dir=build -Ccmake.define.WARPVET_TESTS=ON \
                  '-Cbuild.targets=_native;_recurrence'
SOURCES := $(shell find $(wildcard src include tests/cpp cmake) -type f) CMakeLists.txt pyproject.toml
ALL_CPP = $(shell find $(wildcard src include python tests examples) -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh')
HOST_CPP = $(shell $(BIN)/python -c "import json; print(*(u['file'] for u in json.load(open('build/compile_commands.json')) \
           if u['file'].startswith(('$(CURDIR)/src/', '$(CURDIR)/tests/'))))")

.PHONY: build wheel demo test test-full test-cpp fuzz protocol docs lint format

build: $(INSTALLED)

.venv/tools: Makefile
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(foreach tool,$(TOOLS),'$(tool)')
	$(BIN)/python -m pip install --quiet --no-deps $(HEADERS)
	touch $@

$(INSTALLED): .venv/tools $(SOURCES)
	$(WITH_TOOLS) $(BIN)/python -m pip install $(BUILD_SETTINGS) --editable .
	touch $@

# auditwheel gives it the oldest manylinux tag that this machine's libraries allow.
wheel: build
	rm -rf build/wheel
	$(BIN)/python -m pip install --quiet auditwheel patchelf
	$(WITH_TOOLS) $(BIN)/python -m pip wheel $(BUILD_SETTINGS) --no-deps --wheel-dir build/wheel/plain .
	$(WITH_TOOLS) auditwheel repair --wheel-dir build/wheel build/wheel/plain/*.whl

# The first kernel is wrong, so its exit status is 1.
demo: build
	$(BIN)/warpvet check examples/softplus.py examples/softplus_overflows.py --device sim; test $$? -eq 1
	$(BIN)/warpvet check examples/softplus.py examples/softplus_right.py --device sim

test-cpp: build
	$(BIN)/cmake --build build --target warpvet_tests
	build/tests/cpp/warpvet_tests --gtest_brief=1

test: test-cpp
	$(BIN)/pytest -n 2 -m "not slow"

test-full: test-cpp
	$(BIN)/pytest -n 2

# Needs clang with libFuzzer.
FUZZ_CXX := clang++ -std=c++20 -O1 -gline-tables-only -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
            -fno-strict-aliasing -Isrc
fuzz_objects = $(patsubst %.cpp,build/fuzz/%.o,$(shell find $(1) -name '*.cpp'))
FUZZ_SECONDS ?= 60
-include $(shell find build/fuzz -name '*.d' 2>/dev/null)

build/fuzz/%.o: %.cpp
	@mkdir -p $(@D)
	$(FUZZ_CXX) -MMD -MP -c $< -o $@

build/fuzz/ptx_module: $(call fuzz_objects,tests/fuzz/ptx_module.cpp src/core src/ptx src/sim)
	@$(FUZZ_CXX) $^ -o $@

build/fuzz/replies: $(call fuzz_objects,tests/fuzz/replies.cpp src/core src/runner/protocol/codec.cpp src/verify)
	@$(FUZZ_CXX) $^ -o $@

fuzz: .venv/tools build/fuzz/ptx_module build/fuzz/replies
	mkdir -p build/fuzz/corpus/ptx build/fuzz/corpus/replies && cp tests/fuzz/*.ptx build/fuzz/corpus/ptx
	$(BIN)/python tests/fuzz/seeds.py build/fuzz/corpus/ptx
	cd build/fuzz && ./ptx_module -max_total_time=$(FUZZ_SECONDS) -max_len=16384 corpus/ptx
	cd build/fuzz && ./replies -max_total_time=$(FUZZ_SECONDS) -max_len=8192 corpus/replies

# After a change to a message. The package cannot be imported until this has run, so the extension is loaded alone.
protocol: build
	cd build && ../$(BIN)/python -c 'import _native; print(_native.protocol_source())' > messages.py
	mv build/messages.py python/warpvet/protocol/messages.py
	$(BIN)/ruff check --select I --fix --quiet python/warpvet/protocol/messages.py
	$(BIN)/ruff format --quiet python/warpvet/protocol/messages.py

# It fails on a broken link or anchor.
docs: .venv/tools
	$(BIN)/mkdocs build

lint: build docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(ALL_CPP)
	echo $(HOST_CPP) | xargs -n 4 -P "$$(nproc)" $(BIN)/clang-tidy -p build --quiet

format: .venv/tools
	$(BIN)/ruff check --select I --fix --quiet .
	$(BIN)/ruff format --quiet .
	@$(BIN)/clang-format -i $(ALL_CPP)
