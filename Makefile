PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test goldens lint bench docs

demo: $(INSTALLED)
	$(BIN)/optstat demo

# -rfEs lists the failures and errors, and then each reason for a skip.
# Many tests start optstat, which would compile itself each time where PYTHONDONTWRITEBYTECODE is set.
# Each worker has one core, on which the threads of Polars and NumPy only cost time. The goldens run again with
# threads, which would show an order of rows that depends on them.
test: $(INSTALLED)-dev
	$(BIN)/python -m compileall -q src
	POLARS_MAX_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal -rfEs
	$(BIN)/pytest -q -n auto -rfEs tests/golden

# Writes the expected outputs anew. Read the diff before you commit it.
goldens: $(INSTALLED)-dev
	OPTSTAT_RENEW_GOLDENS=1 $(BIN)/pytest -q tests/golden

lint: $(INSTALLED)-dev node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/tsc

bench: $(INSTALLED)-dev
	$(BIN)/python benchmarks/run.py $(ONLY)

docs: $(INSTALLED)
	$(BIN)/python docs/make_metrics.py > docs/metrics.md
	$(BIN)/python docs/make_commands.py > docs/commands.md

# TypeScript checks the script of the pages, and the tests of pages use axe-core.
node_modules: package.json
	npm install --silent --no-package-lock --no-audit --no-fund
	touch $@

# The zig extra is a large download, so it is installed only where there is no C compiler.
$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".$$( (command -v cc || command -v gcc || command -v clang) >/dev/null || echo '[zig]')"
	touch $@

$(INSTALLED)-dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $(INSTALLED) $@
