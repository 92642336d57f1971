PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: run test check format bench

run: .venv/product ## The paper's whole experiment
	$(BIN)/spmn run paper

test: check ## Everything that CI runs
	$(BIN)/pytest --numprocesses 2 --dist loadfile

check: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: .venv/peers ## The figures of docs/benchmarks.md
	for name in experiment quality simulator environments solver scaling conformance tables recurrent; do \
		$(BIN)/python benchmarks/$$name.py || exit 1; \
	done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/dev .venv/peers: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[$(@F)]"
	touch $@
