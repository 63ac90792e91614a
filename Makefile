PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip
INSTALLED := .venv/.installed

.PHONY: install demo test test-slow lint resolve

install: $(INSTALLED)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# torch comes first, so that a build you have put in .venv, such as a CPU one, is kept.
$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) install --quiet --constraint constraints.txt torch
	$(PIP) install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/e2cam demo

# Two workers of one thread each: more of either only compete for the cores.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

test: install
	$(PYTEST) -m "not slow"

test-slow: install
	$(PYTEST) -m "slow and not exhaustive"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

resolve: install
	UV=$(BIN)/uv .ci/resolve
