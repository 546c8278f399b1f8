PYTHON ?= python3
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: demo test lint bench install constraints

demo: install
	@$(BIN)/icelift demo

test: install
	$(BIN)/pytest -q $(PYTEST_ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python benchmarks/many_files.py
	$(BIN)/python benchmarks/tpch.py

install: $(INSTALLED)

$(INSTALLED): pyproject.toml $(CONSTRAINTS)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "icelift needs Python 3.11 or later. Name one with: make PYTHON=python3.11"; exit 2; }
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version >/dev/null 2>&1 || \
		{ echo "Java was not found, and Spark needs it. Install Java 17 (apt install openjdk-17-jre-headless," \
			"brew install openjdk@17) or set JAVA_HOME."; exit 2; }
	@echo "Installing into $(VENV). The first time, this takes a few minutes."
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint $(CONSTRAINTS) --editable ".[local,dev]"
	@touch $@

# Pins what is installed now. To upgrade, empty constraints.txt and delete $(VENV) first.
constraints: install
	$(BIN)/pip freeze --exclude-editable > $(CONSTRAINTS)
