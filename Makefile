PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python

.PHONY: help demo sandbox test lint format bench lock clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-10s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

$(READY): pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $$(grep -o '^uv==[^ ]*' requirements/dev.txt)
	$(INSTALL) --compile-bytecode --require-hashes --requirement requirements/dev.txt
	$(INSTALL) --no-deps --no-build-isolation --editable .
	touch $@

demo: $(READY) ## Watch tenure schedule and preempt on a real API server
	@$(BIN)/python -m tests.rig.demo

sandbox: $(READY) ## Keep a local cluster with tenure up for kubectl
	@$(BIN)/python -m tests.rig.sandbox

test: $(READY) ## Run the tests, end-to-end ones included (ARGS go to pytest)
	$(BIN)/pytest --numprocesses 3 $(ARGS)

lint: $(READY) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY) ## Format the code
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

bench: $(READY) ## Measure tenure against kube-scheduler (ARGS=--help for options)
	$(BIN)/python -m tests.bench $(ARGS)

LOCK := $(BIN)/uv pip compile --quiet --universal --generate-hashes --python-version 3.11 --no-header
lock: ## Pin the dependencies again after a change to pyproject.toml
	$(LOCK) pyproject.toml --output-file requirements/runtime.txt
	$(LOCK) pyproject.toml --group dev --constraint requirements/runtime.txt --output-file requirements/dev.txt

clean: ## Remove the environment and the downloaded binaries
	rm -rf .venv .rig
