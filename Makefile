PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo test lint fault-run soak bench exactness pooled-surveys large-choice-sets gpu-checks mdn-paper mapl-paper

install: .venv/.installed

demo: .venv/.installed
	$(BIN)/python examples/demo.py

# Huge pages for torch's large tensors halve the time of the tests against quadrature.
test: .venv/.installed-dev
	OMP_NUM_THREADS=1 THP_MEM_ALLOC_ENABLE=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports --no-cache

fault-run: .venv/.installed-dev
	OMP_NUM_THREADS=1 TASTEMIX_TEST_FAULT_ROUNDS=5 $(BIN)/pytest -rP tests/services/test_faults.py -k exactly_one

gpu-checks: .venv/.installed-dev
	$(BIN)/python -c 'import torch; assert torch.cuda.is_available(), "This needs a GPU and a CUDA build of PyTorch."'
	$(BIN)/pytest tests/models -k 'cuda or fused'
	$(BIN)/python -m benchmarks.speed gpu

bench: .venv/.installed-bench .venv/biogeme
	$(BIN)/python -m benchmarks.speed $(PARTS)

soak exactness pooled-surveys large-choice-sets mdn-paper mapl-paper: .venv/.installed-bench
	$(BIN)/python -m benchmarks.$(subst -,_,$@)

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

# Biogeme needs older libraries than tastemix does.
.venv/biogeme:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet biogeme

.venv/.installed-%: .venv/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
