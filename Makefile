PYTHON ?= python3
VENV ?= .venv
DOCS ?= build
BIN = $(VENV)/bin
COMMA = ,

.PHONY: run docs pictures thesis experiments test lint bench grid cuda-report

run: $(VENV)/installed-experiments
	$(BIN)/python -m experiments.tour

thesis: $(VENV)/installed-experiments
	$(BIN)/python -m experiments.thesis

# Browsers search a site only if it is served: `make docs DOCS=serve`.
docs: $(VENV)/installed-docs
	$(BIN)/python -m mkdocs $(DOCS)

pictures: $(VENV)/installed-test
	$(BIN)/python -m docs.examples

experiments: $(VENV)/installed-experiments
	$(BIN)/python -m experiments.by_frequency
	$(BIN)/python -m experiments.sensitivity
	$(BIN)/python -m experiments.stability
	$(BIN)/python -m experiments.neural
	$(BIN)/python -m experiments.sparse
	$(BIN)/python -m experiments.base_functions
	$(BIN)/python -m experiments.residuals
	$(BIN)/python -m experiments.levels
	$(BIN)/python -m experiments.schemes
	$(BIN)/python -m experiments.coverage
	$(BIN)/python -m experiments.calibration
	$(BIN)/python -m experiments.hindcasts
	$(BIN)/python -m experiments.models

# Tests in one file share compiled programs, so each file stays with one process.
# TEST_OPTIONS="-m slow" runs the rest, and JAXRA_ENGINE=jax compiles every call.
test: $(VENV)/installed-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile -m "not slow" $(TEST_OPTIONS)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: $(VENV)/installed-bench
	$(BIN)/python -m bench $(BENCH_OPTIONS)

grid: $(VENV)/installed-bench
	$(BIN)/python -m bench.grid $(BENCH_OPTIONS)

# It needs Python 3.12 or later, and ptxas.
cuda-report: $(VENV)/installed-cuda-compiler
	$(BIN)/python -m bench.cuda $(BENCH_OPTIONS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs the package with one of its extras, and any in EXTRAS, such as cuda.
$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*$(EXTRAS:%=$(COMMA)%)]'
	touch $@
