PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/pip install --quiet --constraint requirements.lock
STUBS ?= services

.PHONY: demo test test-all lint bench bench-gpu protos lock

demo: .venv/serving
	$(BIN)/oncopinion ask examples/synthetic-unknown-primary.json --report build/report.html

# Two workers with a thread of torch for each core would spend their time waiting on each other.
test: .venv/development
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

# Adds the tests that need ../shared/data, other programs or a package index.
test-all: .venv/development
	$(BIN)/pytest -m ''

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/development
	$(BIN)/python -m tests.benchmarks

bench-gpu: .venv/serving
	$(BIN)/python -m tests.benchmarks.gpu

protos: .venv/development
	$(BIN)/python -m grpc_tools.protoc -I protos --plugin=$(BIN)/protoc-gen-mypy \
		--python_out=$(STUBS) --mypy_out=quiet:$(STUBS) --grpc_python_out=$(STUBS) \
		protos/oncopinion/v1/*.proto

lock: .venv/development
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra production --extra train --extra dev pyproject.toml --output-file requirements.lock

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/serving: pyproject.toml requirements.lock | $(BIN)/pip
	$(PIP_INSTALL) --editable .
	@touch $@

.venv/development: pyproject.toml requirements.lock | $(BIN)/pip
	$(PIP_INSTALL) --editable '.[production,train,dev]'
	@touch $@ .venv/serving
