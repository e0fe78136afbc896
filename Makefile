VENV ?= .venv
BIN := $(VENV)/bin
DEVICE_CODE = $(shell find csrc_templates tests -name '*.cuh' -o -name '*.h' -o -name '*.cpp')

.PHONY: demo test test-all lint format site

demo: $(VENV)/.installed
	$(BIN)/gemmary demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto -m "not exhaustive"

test-all: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(DEVICE_CODE)

format: $(VENV)/.installed-dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(DEVICE_CODE)

site: $(VENV)/.installed
	$(BIN)/mkdocs build --strict

$(VENV)/.installed: pyproject.toml
	python3 -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
