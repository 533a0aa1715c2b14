"""The same numbers however the work is spread, and after any of it is killed."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from helpers import causalgrid, read_summary, refusal, run_module, study_with_trees
from sklearn.tree import DecisionTreeRegressor

from causalgrid import estimate_ave
from causalgrid.bundle import SLURM_PROFILE
from causalgrid.parallel import workers
from causalgrid.simulate.worlds import simulate_world


def numbers(panel, learner):
    fit = estimate_ave(panel, "treatment", "outcome", learner=learner, permutations=99)
    return fit.effect, fit.ci, fit.p_value, fit.curve.to_csv(), fit.cells.to_csv()


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(
        n_workers=2, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
    ) as running:
        yield running


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    config = study_with_trees(tmp_path_factory.mktemp("alone"))
    causalgrid("run", config, "--cores", 1, "--", "--until", "robustness")
    return read_summary(config.parent / "results")["estimates"]


@pytest.mark.parametrize("learner", ["spline", "random_forest", "lightgbm"])
def test_threads_processes_and_a_cluster_agree_to_the_last_bit(learner, cluster, monkeypatch):
    panel = simulate_world("trend", 0, 0.1, side=10, binary=False)
    with dask.config.set(num_workers=1):
        alone = numbers(panel, learner)
    with dask.config.set(num_workers=2):
        assert numbers(panel, learner) == alone
        monkeypatch.setattr(workers, "SECONDS_FOR_PROCESSES", 0)
        assert numbers(panel, learner) == alone
    with Client(cluster):
        assert numbers(panel, learner) == alone


def mortal_tree(flag):
    """A regressor that kills the first other process to use it."""
    owner = os.getpid()

    class Mortal(DecisionTreeRegressor):
        def fit(self, inputs, outcome):
            if os.getpid() != owner and not flag.exists():
                flag.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().fit(inputs, outcome)

    return Mortal(max_depth=1)


def test_a_worker_that_is_killed_changes_nothing(cluster, tmp_path, monkeypatch):
    panel = simulate_world("plain", 0, 1, side=8, binary=False)
    alone = numbers(panel, DecisionTreeRegressor(max_depth=1))
    monkeypatch.setattr(workers, "SECONDS_FOR_PROCESSES", 0)
    with dask.config.set(num_workers=2):
        assert numbers(panel, mortal_tree(tmp_path / "ours")) == alone
    with Client(cluster):
        assert numbers(panel, mortal_tree(tmp_path / "theirs")) == alone
    assert {path.name for path in tmp_path.iterdir()} == {"ours", "theirs"}


def test_a_run_gives_pythons_numbers(expected, tmp_path):
    with xr.open_dataset(study_with_trees(tmp_path).parent / "panel.nc") as panel:
        fit = estimate_ave(panel, "treatment", "outcome", learner="lightgbm")
    ours = expected["guarded"]
    assert [ours["effect"], *ours["ci"]] == pytest.approx([fit.effect, *fit.ci], rel=1e-9)
    assert ours["draws"] == fit.draws == 0


@pytest.mark.long
def test_parts_on_a_named_scheduler_give_the_same_numbers(expected, cluster, tmp_path):
    config = study_with_trees(tmp_path, jobs=2)
    before = cluster.scheduler.n_tasks
    output = causalgrid("run", config, "--scheduler", cluster.scheduler_address)
    assert read_summary(tmp_path / "results")["estimates"] == expected
    assert len(re.findall(r"part \d of 2 is fitted", output)) == 4
    assert cluster.scheduler.n_tasks - before >= 12


@pytest.mark.long
def test_a_killed_run_carries_on_with_the_pieces_that_it_had(expected, tmp_path):
    config = study_with_trees(tmp_path)
    command = [sys.executable, "-m", "causalgrid", "run", config, "--cores", "1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as run:
        while len(list(tmp_path.glob("results/work/pieces/main/**/[0-9].npz"))) < 3:
            assert run.poll() is None
            time.sleep(0.01)
        os.killpg(run.pid, signal.SIGSTOP)
        try:
            assert "another run is using" in refusal("run", config)
        finally:
            os.killpg(run.pid, signal.SIGKILL)
    assert re.search(
        r"fitting curves: [2-5] of 6 pieces are already done", causalgrid("run", config)
    )
    assert read_summary(tmp_path / "results")["estimates"] == expected
    assert not Path(tmp_path, "results/work/pieces/main").exists()


def test_requests_to_slurm_follow_the_size_of_the_input(tmp_path):
    def requests(cells):
        values = ("cell", "time"), np.zeros((cells, 20))
        xr.Dataset({"treatment": values, "outcome": values}).to_netcdf(tmp_path / "panel.nc")
        plan = run_module("causalgrid", "run", config, "--", "-n", "--profile", SLURM_PROFILE)
        job = (plan.stdout + plan.stderr).partition("rule ready_panel:")[2]
        return [int(re.search(rf"{key}=(\d+)", job)[1]) for key in ("mem_mb", "runtime")]

    config = study_with_trees(tmp_path)
    small, large = requests(10), requests(500_000)
    assert large[0] > small[0] + 160
    assert large[1] > small[1]
