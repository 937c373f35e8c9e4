PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench mdn-paper mapl-paper

demo: .venv/.installed-dev
	$(BIN)/python examples/demo.py

test: .venv/.installed-dev
	$(BIN)/pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports --no-cache

bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks.speed

mdn-paper mapl-paper: .venv/.installed-bench
	$(BIN)/python -m benchmarks.$(subst -,_,$@)

.venv/.installed-%: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
