# Each target sets up what it needs in .venv. Pass settings as in: make train ARGS="seed=1"
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet -c constraints.txt -e
# Many tests start Python anew, which is far quicker with bytecode to read.
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --dist worksteal
CHECKSUMS := $(BIN)/python -m marl.core.checksums

.PHONY: train test test-services test-all lint reference checksums

train: .venv/core
	$(BIN)/python main.py with config=qmix env=unity $(ARGS)

test: .venv/test
	$(PYTEST) -m "not services"

# These start Ray in a network namespace, and need ip, chromium, mongod and Xvfb on the PATH.
test-services: .venv/test
	$(PYTEST) -m services

test-all: test test-services

lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(CHECKSUMS) | diff src/marl/core/checksums.json - || { echo "Run: make checksums"; false; }

reference: .venv/core
	$(BIN)/python docs/make_reference.py > docs/reference.md

# Declares the source as it stands to be plain marl. Runs of any other are labelled as variants.
checksums: .venv/core
	$(CHECKSUMS) > src/marl/core/checksums.json

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/test: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) ".[test,lint]"
	touch $@ .venv/core
