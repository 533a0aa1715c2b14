PYTHON ?= python3
VENV ?= .venv
CORES ?= 2
LOCAL_SLURM ?= ../shared/tools/local-slurm
BIN := $(VENV)/bin
READY := $(VENV)/.ready
# The peers of the benchmarks hold some libraries back, so they get an environment of their own.
PEERS := .venv-bench
LOWEST ?= .venv-lowest
# Idle threads sleep, where they would spin on the cores of other tests.
QUIET_THREADS := OPENBLAS_THREAD_TIMEOUT=4 OMP_WAIT_POLICY=passive
# By file, in the order of tests/conftest.py.
IN_PARALLEL := --numprocesses $(CORES) --dist loadfile --no-loadscope-reorder

.PHONY: run test test-long test-lowest test-wheel test-install test-slurm lint install lock generated bench bench-regression calibration

run: $(READY)
	$(BIN)/causalgrid run config/config.yaml --cores $(CORES)

# The tests start Python hundreds of times, and PYTHONDONTWRITEBYTECODE may be set.
test: $(READY)
	$(BIN)/python -m compileall -q src
	$(QUIET_THREADS) $(BIN)/pytest $(IN_PARALLEL)

test-long: $(READY)
	$(QUIET_THREADS) $(BIN)/pytest $(IN_PARALLEL) -m long

# Each dependency at the lowest version that pyproject.toml allows. The tests' tools have no bounds.
test-lowest: $(READY)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --extra bayes \
		--no-header pyproject.toml -o $(LOWEST)/lowest.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST) --compile-bytecode -r $(LOWEST)/lowest.txt -e '.[dev]'
	$(QUIET_THREADS) $(LOWEST)/bin/pytest $(IN_PARALLEL) $(ONLY)

test-wheel: $(READY)
	$(BIN)/pytest -m install -k wheel tests/install

test-install: $(READY)
	$(BIN)/pytest -m install tests/install

# On the Slurm at hand; with none, LOCAL_SLURM starts one on this machine, and stops it after.
test-slurm: $(READY)
	if ! sinfo >/dev/null 2>&1; then trap '$(LOCAL_SLURM) stop' EXIT; $(LOCAL_SLURM) start || exit; fi; \
	$(BIN)/pytest -m slurm --basetemp .slurm-test tests/cluster

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakemake --lint

install: $(READY)

$(READY): pyproject.toml requirements.lock
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e .
	touch $@

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header \
		pyproject.toml -o requirements.lock

generated: $(READY)
	$(BIN)/python -m causalgrid.config.schema > config/schema.json
	$(BIN)/python -m causalgrid.config.reference > docs/config.md

$(PEERS)/.ready: pyproject.toml | $(READY)
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(PEERS)
	$(BIN)/uv pip install --quiet --python $(PEERS) --compile-bytecode -e '.[dev]' --group bench
	touch $@

bench: $(PEERS)/.ready
	$(PEERS)/bin/python benchmarks/bench.py $(ONLY)

# It needs Rscript with fixest on the PATH.
bench-regression: $(PEERS)/.ready
	$(PEERS)/bin/python benchmarks/regression.py $(ONLY)

calibration: $(PEERS)/.ready
	for script in benchmarks/calibration*.py; do $(PEERS)/bin/python $$script || exit 1; done
