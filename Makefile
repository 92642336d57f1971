PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
# Several times quicker than pip, but blind to pip's settings, such as a mirror.
UV := VIRTUAL_ENV=.venv $(BIN)/uv --quiet --system-certs
SPREAD := --numprocesses 3 --dist loadfile --no-loadscope-reorder
BENCHMARKS := latency interfaces experiment faults quality simulator stepping environments solver scaling \
	conformance tables recurrent language

# Python then keeps the bytecode of what it imports, which uv does not compile.
export PYTHONDONTWRITEBYTECODE =

.PHONY: run test test-lowest test-newest pytest check format bench

run: .venv/product ## The paper's whole experiment
	$(BIN)/spmn run paper

test: .venv/dev ## Everything that CI runs
	$(MAKE) --jobs 2 --output-sync check pytest

pytest: .venv/dev
	$(BIN)/pytest $(SPREAD)

test-lowest: RESOLUTION := lowest-direct
test-newest: RESOLUTION := highest
test-lowest test-newest: .venv/dev ## The tests, on other versions of the dependencies
	rm -f .venv/$@.txt
	$(UV) venv --clear --seed --python $(PYTHON) .venv/$@
	$(UV) pip compile --python .venv/$@ --resolution $(RESOLUTION) pyproject.toml -o .venv/$@.txt
	$(UV) pip install --python .venv/$@ --constraint .venv/$@.txt --editable ".[dev]"
	.venv/$@/bin/pytest $(SPREAD)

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
	$(INSTALL) uv
	$(UV) pip install --constraint constraints.txt --editable ".[dev]" \
		|| $(INSTALL) --editable ".[dev]"
	touch $@

.venv/peers: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable ".[peers,language-data]"
	touch $@
