VENV ?= .venv
BIN := $(VENV)/bin
DEVICE_CODE = $(shell find benchmarks csrc_templates generator tests -regex '.*\.\(c\|cpp\|cuh\|h\)')

.PHONY: demo test test-slow test-all test-cu12 test-lowest lint format site

demo: $(VENV)/.installed
	$(BIN)/gemmary demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto -m "not exhaustive and not slow"

test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto -m "slow and not exhaustive"

test-all: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto

# Once installed, the cu12 extra is the default, so it has an environment of its own.
test-cu12: $(VENV)-cu12/.installed
	$(VENV)-cu12/bin/gemmary build --toolchain cu12 --arch sm_70 --kernels '*_rcr_*' --out build/cu12
	$(VENV)-cu12/bin/pytest -n auto -m "not exhaustive" tests/toolchain/test_architectures.py -k compiles
	$(VENV)-cu12/bin/pytest tests/toolchain/test_cu12.py tests/runtime/test_drivers.py -k cu12

# The oldest release of everything that pyproject.toml names.
test-lowest: $(VENV)-lowest/.installed
	.ci/lowest.sh $(VENV)-lowest

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(BIN)/clang-format --dry-run --Werror $(DEVICE_CODE)

format: $(VENV)/.installed-dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	@$(BIN)/clang-format -i $(DEVICE_CODE)

site: $(VENV)/.installed
	$(BIN)/mkdocs build --strict

$(VENV)/.installed: pyproject.toml
	python3 -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(VENV)-cu12/.installed: pyproject.toml
	python3 -m venv $(VENV)-cu12
	$(VENV)-cu12/bin/pip install --quiet --editable '.[cu12]' pytest pytest-xdist
	touch $@

$(VENV)-lowest/.installed: pyproject.toml
	python3 -m venv --clear $(VENV)-lowest
	python3 .ci/lowest.py > $(VENV)-lowest/constraints.txt
	$(VENV)-lowest/bin/pip install --quiet --constraint $(VENV)-lowest/constraints.txt \
		--editable '.[cluster]' pytest
	$(VENV)-lowest/bin/pip install --quiet --constraint $(VENV)-lowest/constraints.txt \
		--target $(VENV)-lowest/cu12 nvidia-cuda-nvcc-cu12 nvidia-cuda-nvrtc-cu12
	touch $@
