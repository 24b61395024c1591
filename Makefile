# Each target builds what it needs in .venv. Only `conformance`, `models`, `benchmarks` and `triton` install PyTorch.
PYTHON ?= python3
BIN := .venv/bin
# The slow tests stand together, so a worker that is idle takes over some of another's.
PARALLEL := -n auto --dist worksteal

.PHONY: demo test narrow lint lists site conformance models benchmarks triton

demo: .venv/base
	$(BIN)/primref check celu elu softplus leaky_relu sub where masked_fill
	$(BIN)/primref show softplus

test: .venv/test
	$(BIN)/pytest $(PARALLEL) --ignore=tests/conformance

# The oracle where longdouble is only float64, as on Windows and Apple silicon.
NARROW := $(addprefix tests/decomp/oracle/test_,range.py exact.py check.py proofs.py)
narrow: .venv/test
	$(BIN)/python -m pytest $(PARALLEL) -p tests.narrow_longdouble $(NARROW)

lint: .venv/lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports --no-cache

lists: .venv/test
	$(BIN)/python -m scripts.lists

# The manual and a page for each op, in site/. To read it: python3 -m http.server --directory site
site: .venv/site
	NO_MKDOCS_2_WARNING=1 $(BIN)/python -m mkdocs build

conformance: .venv/conformance
	$(BIN)/pytest $(PARALLEL) tests/conformance

models: .venv/conformance
	$(BIN)/python -m benchmarks.models
	$(BIN)/python -m benchmarks.handover

benchmarks: .venv/benchmarks .venv/conformance
	for name in refs autograd growth vmap foreach operators every_operator linalg lowering jit jit_models; do $(BIN)/python -m benchmarks.$$name || exit 1; done

triton: .venv/triton
	TRITON_INTERPRET=1 $(BIN)/python examples/triton_rms_norm.py

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/test .venv/lint .venv/site: .venv/%: .venv/base
	$(BIN)/pip install --quiet --editable ".[jit,plot]" --group $*
	touch $@

.venv/conformance .venv/benchmarks .venv/triton: .venv/%: .venv/test
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --group $*
	touch $@
