# ARGS goes to pytest: make conformance ARGS="--npu-report=report"
PYTHON ?= python3
BIN := .venv/bin

.PHONY: conformance test lint full baseline benchmark

conformance: .venv
	$(BIN)/pytest --npu-target ultra96v2 -n auto $(ARGS)

test: .venv
	$(BIN)/pytest tests $(ARGS)

lint: .venv
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# The checks that are too long for CI.
full: .venv
	$(BIN)/pytest tests -m full -n auto $(ARGS)

# After a change that is meant to move the reference compiler's cycles, or that adds cases.
baseline: .venv
	$(BIN)/pytest --npu-target ultra96v2 -n auto --npu-save-baseline=benchmarks/baseline.json

benchmark: .venv-benchmark
	.venv-benchmark/bin/pytest benchmarks --benchmark-columns=min,median,rounds --benchmark-time-unit=s $(ARGS)

.venv: EXTRAS := dev
.venv-benchmark: EXTRAS := mlir,tensorflow,vela

# The folder is dated back until the install has succeeded, so that make tries a broken one again.
# pip compiles a wheel's bytecode but not an editable install's, and Python may be told not to write any.
.venv .venv-benchmark: pyproject.toml
	$(PYTHON) -m venv $@
	touch -t 200001010000 $@
	$@/bin/pip install --quiet --editable ".[$(EXTRAS)]"
	$@/bin/python -m compileall -q npu_conformance reference_compiler cases
	touch $@
