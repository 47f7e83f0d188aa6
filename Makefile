PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python

.PHONY: help demo sandbox test test-full image deploy lint format bench evidence parity soak lock clean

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
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

test-full: $(READY) ## Run the slow tests too, then the end-to-end ones on Kubernetes 1.31
	@missing=; for need in buildah:buildah chromium:chromium debootstrap:debootstrap promtool:prometheus; do \
	  command -v $${need%:*} >/dev/null || missing="$$missing $${need#*:}"; done; \
	test -z "$$missing" || { echo "Programs are missing. On Debian: apt-get install$$missing"; exit 1; }
	@test $$(id -u) = 0 || { echo "Run this as root: the image's test uses debootstrap and chroot."; exit 1; }
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m "" $(ARGS)
	RIG_KUBERNETES_VERSION=1.31.4 $(BIN)/pytest --numprocesses 3 --dist worksteal -m "" tests/e2e tests/faults $(ARGS)

IMAGE ?= tenure:latest
ENGINE ?= $(firstword $(foreach name,docker podman buildah,$(shell command -v $(name))))
image: ## Build the image (IMAGE=registry/name:tag; optional: BASE, ENGINE, ARGS)
	$(if $(ENGINE),,$(error Install docker, podman or buildah))
	$(ENGINE) build --tag $(IMAGE) $(if $(BASE),--build-arg BASE=$(BASE)) $(ARGS) .

deploy: $(READY) ## Render deploy/ from the chart again
	$(BIN)/python -m tests.rig.chart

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

evidence: $(READY) ## Replay the GPU traces for docs/performance.md (TRACE=their folder)
	$(if $(TRACE),,$(error Give the trace's folder as TRACE=...; see docs/performance.md))
	$(BIN)/python -m tests.bench.trace_replay "$(TRACE)"
	$(BIN)/python -m tests.bench.packing "$(TRACE)"
	$(BIN)/python -m tests.bench.queueing "$(TRACE)"
	$(BIN)/python -m tests.bench.quotas "$(TRACE)"
	$(BIN)/python -m tests.bench.devices "$(TRACE)"

parity: $(READY) ## Compare 20,000 decisions with kube-scheduler's (ARGS=--help for options)
	@$(BIN)/python -m tests.parity $(ARGS)

soak: $(READY) ## Mix faults at random under churn for 15 minutes (ARGS=--help for options)
	$(BIN)/python -m tests.faults.soak $(ARGS)

LOCK := $(BIN)/uv pip compile --quiet --universal --generate-hashes --python-version 3.11 --no-header
lock: ## Pin the dependencies again after a change to pyproject.toml
	$(LOCK) pyproject.toml --output-file requirements/runtime.txt
	$(LOCK) pyproject.toml --group dev --constraint requirements/runtime.txt --output-file requirements/dev.txt
	echo hatchling | $(LOCK) - --constraint requirements/dev.txt --output-file requirements/build.txt

clean: ## Remove the environment and the downloaded binaries
	rm -rf .venv .rig
