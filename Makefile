PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
LOWEST := .tools/lowest

.PHONY: demo test lint test-newest test-lowest compat bench docs system-packages

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py

test:
	$(MAKE) -j2 $(VENV)/installed system-packages
	$(MAKE) lint test-newest test-lowest

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-newest: $(VENV)/installed system-packages
	$(BIN)/pytest -q -n 2 --dist loadfile

# Python 3.9 with the lowest versions that pyproject.toml allows. The slow sweeps of faults run only once.
test-lowest: $(VENV)/installed system-packages
	sh scripts/install-lowest.sh $(BIN)/python $(LOWEST)
	test ! -e $(LOWEST)/installed || MRTOOL_TEST_LOWEST=1 $(LOWEST)/bin/python -m pytest -q -n 2 --dist loadfile \
		--ignore-glob='*_faults.py' --ignore=tests/inspection/test_mutations.py

compat: $(VENV)/installed
	$(BIN)/python -m tests.compat.run

bench: $(VENV)/installed system-packages
	$(BIN)/pip install -q opencv-python-headless
	$(BIN)/python -m benchmarks.run $(CASES)

docs: $(VENV)/installed
	$(BIN)/python -m scripts.command_reference

system-packages:
	sh scripts/install-system-packages.sh

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -e .
	touch $@
