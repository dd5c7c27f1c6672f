PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
LOWEST := .tools/lowest
MINDSPORE := $(shell grep -o 'mindspore==[0-9.]*' pyproject.toml)
# Containers often set this. Every Python that a test starts would then compile mrtool anew.
unexport PYTHONDONTWRITEBYTECODE

# These cover the format, the main job and every command, and need no extras.
BASE_TESTS := $(addprefix tests/, cli/test_app.py pipeline/test_conversion.py format/test_format.py test_layers.py \
	sources/test_mnist.py test_promises.py dataset/test_reader.py model/test_schemas.py dataset/test_writer.py \
	inspection/test_corpus.py relocation/test_in_place.py inputs/test_csv.py)
# These cover what Windows does differently: names, locks, pipes and open files.
WINDOWS_TESTS := $(addprefix tests/, test_windows.py dataset/test_lock.py cli/test_streams.py \
	pipeline/test_changed_inputs.py test_side_outputs.py test_host_process.py)
MARKED_FOR_WINDOWS = $(shell grep -rl --include='*.py' 'mark\.windows' tests)

.PHONY: demo quick test test-others install-others lint test-newest test-lowest test-base test-windows platforms compat trainers bench docs \
	system-packages install-lowest install-base install-windows install-arm

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py

quick: lint
	$(BIN)/pytest -q -n 2 --dist loadfile $(BASE_TESTS)

test: lint test-newest

test-others: install-others
	$(MAKE) -j2 --output-sync test-windows test-lowest test-base

install-others: install-lowest install-windows install-base

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-newest: $(VENV)/installed system-packages
	$(BIN)/pytest -q -n 2 --dist loadfile

# These Pythons have no mrtool of their own, and the programs that tests start must find the checkout too.
test-lowest test-base: export PYTHONPATH := $(CURDIR)

# Python 3.9 with the lowest versions that pyproject.toml allows. The slow sweeps of faults run only once.
test-lowest: install-lowest system-packages
	test ! -e $(LOWEST)/installed || MRTOOL_TEST_LOWEST=1 $(LOWEST)/bin/python -m pytest -q -n 2 --dist loadfile \
		--ignore-glob='*_faults.py' --ignore=tests/inspection/test_mutations.py

# The newest Python, with no extras and no MindSpore.
test-base: install-base system-packages
	test ! -e .tools/base/installed || MRTOOL_TEST_BASE=1 .tools/base/python/bin/python -m pytest -q $(BASE_TESTS)

test-windows: install-windows
	$(BIN)/pytest -q tests/platforms
	test ! -e .tools/windows/installed || scripts/windows-python -m pytest -q $(WINDOWS_TESTS)
	test ! -e .tools/windows/installed || scripts/windows-python -m pytest -q -m windows $(MARKED_FOR_WINDOWS)

platforms: install-windows install-arm
	$(BIN)/python -m tests.platforms.run

compat: $(VENV)/installed
	$(BIN)/python -m tests.compat.run

trainers: $(VENV)/installed
	sh scripts/install-trainers.sh $(PYTHON) $(MINDSPORE)
	.tools/trainers/bin/python -m tests.trainers.run
	$(BIN)/python -m tests.trainers.templates

bench: $(VENV)/installed system-packages
	$(if $(filter peers-% chat-template,$(or $(JOBS),chat-template)),sh scripts/install-peers.sh $(PYTHON))
	$(BIN)/pip install -q opencv-python-headless
	$(BIN)/python -m benchmarks.run $(JOBS)

docs: $(VENV)/installed
	$(BIN)/python -m scripts.command_reference

system-packages:
	sh scripts/install-system-packages.sh

install-lowest: $(VENV)/installed
	sh scripts/install-lowest.sh $(BIN)/python $(LOWEST)

install-base:
	sh scripts/install-base.sh

install-windows: $(VENV)/installed system-packages
	sh scripts/install-system-packages.sh wine wine64
	sh scripts/install-windows.sh $(BIN)/python $(MINDSPORE)

install-arm: $(VENV)/installed system-packages
	sh scripts/install-system-packages.sh qemu-user
	sh scripts/install-arm.sh $(BIN)/python $(MINDSPORE)

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -e .
	touch $@
