PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
BENCHMARKS := latency interfaces experiment faults quality simulator environments solver scaling \
	conformance tables recurrent language

# Python then keeps the bytecode of what it imports, so pip need not compile all the rest.
export PYTHONDONTWRITEBYTECODE =

.PHONY: run test test-lowest test-newest check format bench

run: .venv/product ## The paper's whole experiment
	$(BIN)/spmn run paper

test: check ## Everything that CI runs
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-lowest: RESOLUTION := lowest-direct
test-newest: RESOLUTION := highest
test-lowest test-newest: .venv/dev ## The tests, on other versions of the dependencies
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --seed --python $(PYTHON) .venv/$@
	$(BIN)/uv pip compile --quiet --python .venv/$@ --resolution $(RESOLUTION) pyproject.toml > .venv/$@.txt
	$(BIN)/uv pip install --quiet --python .venv/$@ --constraint .venv/$@.txt --editable ".[dev]"
	.venv/$@/bin/pytest --numprocesses 2 --dist loadfile

check: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: .venv/peers ## The figures of docs/benchmarks.md
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || exit 1; done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --no-compile --editable ".[dev]"
	touch $@

.venv/peers: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable ".[peers,language-data]"
	touch $@
