PYTHON ?= python3
CORES ?= 2
LOCAL_SLURM ?= ../shared/tools/local-slurm
BIN := .venv/bin
READY := .venv/.ready

.PHONY: run test lint install lock schema bench calibration test-slurm

run: $(READY)
	$(BIN)/causalgrid run config/config.yaml --cores $(CORES)

test: $(READY)
	$(BIN)/pytest --numprocesses $(CORES) --dist loadfile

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

# Bytecode is compiled here because every job of the workflow pays for its imports.
$(READY): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e .
	touch $@

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header \
		pyproject.toml -o requirements.lock

schema: $(READY)
	$(BIN)/python -m causalgrid.config.schema > config/schema.json

bench: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint requirements.lock --group bench
	for script in benchmarks/bench_*.py; do $(BIN)/python $$script || exit 1; done

calibration: $(READY)
	for script in benchmarks/calibration*.py; do $(BIN)/python $$script || exit 1; done
