"""Whatever befalls a run, it ends in the right results or in a message."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr
from helpers import causalgrid, refusal, run_module, small_study, write_config

KILLS = int(os.environ.get("KILLS", 6))


def contents(results):
    """What a reader would take for results, but for files that hold the time of their writing."""
    shown = (
        p for p in results.rglob("*") if p.suffix in (".json", ".html", ".png", ".pdf", ".csv")
    )
    names = (path.relative_to(results) for path in shown)
    public = (n for n in names if n.parts[0] != "work" and not any(p[0] == "." for p in n.parts))
    found = {str(name): (results / name).read_bytes() for name in public}
    if (results / "panel.nc").exists():
        found["panel.nc"] = xr.load_dataset(results / "panel.nc").to_dataframe().to_csv()
    return found


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """The results of an undisturbed run, and its seconds."""
    config = small_study(tmp_path_factory.mktemp("clean"))
    start = time.monotonic()
    causalgrid("run", config)
    return contents(config.parent / "results"), time.monotonic() - start


@contextmanager
def running(config, *args):
    command = [sys.executable, "-m", "causalgrid", "run", config, *args]
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, start_new_session=True, text=True, **pipes) as run:
        try:
            yield run
        finally:
            run.kill()


def until(run, words):
    assert any(words in line for line in run.stdout), run.stderr.read()


@pytest.mark.long
def test_after_kills_at_random_moments_the_same_command_carries_on(clean, tmp_path):
    (expected, seconds), config, rng = clean, small_study(tmp_path), random.Random(0)
    for number in range(KILLS):
        if (tmp_path / "results/report.html").exists():
            shutil.rmtree(tmp_path / "results")
        with running(config) as run:
            time.sleep(rng.uniform(0.1, 0.7) * seconds)
            kill = (os.killpg, os.kill)[number % 2]
            kill(run.pid, rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
            # The pipes close only once every process of the run has ended.
            assert not run.communicate(timeout=30)[1]
        assert contents(tmp_path / "results").items() <= expected.items()
    causalgrid("run", config)
    assert contents(tmp_path / "results") == expected
    assert not list(tmp_path.rglob(".writing-*"))


@pytest.mark.long
def test_a_job_that_is_killed_is_explained_and_a_second_run_is_refused(clean, tmp_path):
    config = small_study(tmp_path)
    with running(config, "--cores", "1") as run:
        until(run, "fitted and tested")
        while not (tmp_path / "results/logs/draw/main.log").exists():
            time.sleep(0.01)
        os.killpg(run.pid, signal.SIGSTOP)
        assert "another run is using" in refusal("run", config)
        assert "another run is using" in refusal("archive", config, tmp_path / "study.zip")
        children = psutil.Process(run.pid).children()
        max(children, key=lambda child: child.memory_info().rss).kill()
        os.killpg(run.pid, signal.SIGCONT)
        assert "a job was killed" in run.communicate(timeout=60)[1]
    assert "fitted" not in causalgrid("run", config)
    assert contents(tmp_path / "results") == clean[0]


def test_an_input_that_is_replaced_during_a_run_stops_it(tmp_path):
    config = small_study(tmp_path)
    with running(config, "--cores", "1") as run:
        until(run, "cells")
        os.killpg(run.pid, signal.SIGSTOP)
        events = pd.read_csv(tmp_path / "raids.csv")
        events[:200].to_csv(tmp_path / "raids.csv", index=False)
        os.killpg(run.pid, signal.SIGCONT)
        assert "changed during the run" in run.communicate(timeout=60)[1]
    assert not contents(tmp_path / "results")
    assert "raids: 200 of 200 events used" in causalgrid("run", config, "--", "--until", "panel")


def limited(kind, most):
    return {"preexec_fn": partial(resource.setrlimit, kind, (most, most))}


@pytest.mark.long
def test_a_quota_gives_a_message_wherever_it_strikes(clean, tmp_path):
    config = small_study(tmp_path)
    for kilobytes in (1, 12, 30, 90, 400):
        message = refusal("run", config, **limited(resource.RLIMIT_FSIZE, 1000 * kilobytes))
        assert "Free some space" in message
        assert contents(tmp_path / "results").items() <= clean[0].items()
    causalgrid("run", config)
    assert contents(tmp_path / "results") == clean[0]


@pytest.mark.long
def test_a_disk_that_fills_gives_a_message_and_the_run_carries_on_with_more_room(clean, tmp_path):
    mount = 'mount -t tmpfs -o size=4k none "$0"'
    (disk := tmp_path / "disk").mkdir()
    if not shutil.which("unshare") or subprocess.call(["unshare", "-rm", "sh", "-c", mount, disk]):
        pytest.skip("needs a small disk of its own, in a mount namespace")
    script = f"""{mount}
    for size in {os.environ.get("DISK_SIZES", "4k 100k 600k 1500k")} 50m; do
        mount -o remount,size=$size "$0"
        "$1" -m causalgrid run "$2" --out "$0/results" >/dev/null 2>"$3/$size.txt"
        cp -r "$0/results" "$3/$size"
    done"""
    config = small_study(tmp_path)
    command = ["unshare", "-rm", "sh", "-c", script, disk, sys.executable, config, tmp_path]
    subprocess.run(command, check=True, timeout=900)
    for said in set(tmp_path.glob("*.txt")) - {tmp_path / "50m.txt"}:
        assert "Free some space" in said.read_text(), said
        assert "Traceback" not in said.read_text()
        assert contents(said.with_suffix("")).items() <= clean[0].items()
    assert contents(tmp_path / "50m") == clean[0]


def test_paths_may_hold_spaces_quotes_and_accents(clean, tmp_path):
    (folder := tmp_path / """Ñuñoa's "plots" `x` $(y) 100% [a];&""").mkdir()
    out = folder / """résultats 'finaux' "2" *"""
    causalgrid("run", small_study(folder).name, "--out", out.name, cwd=folder)
    assert contents(out) == clean[0]
    assert "path with braces" in refusal("run", folder / "config.yaml", "--out", folder / "{a}")


DAYS = {"start": 1000, "end": 2999, "step": "day"}


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid": {"cell_size_km": 0.01}}, "The limits are 5,000,000 cells"),
        ({"grid": {"cell_size_km": 1}, "time": DAYS, "analyses": {}}, "10,000,000,000 values"),
        ({"time": DAYS | {"start": 1990, "end": 2020}}, "at most 8,000 periods"),
    ],
    ids=["cells", "values", "periods"],
)
def test_a_study_past_a_limit_is_refused_within_little_memory(tmp_path, command, changes, message):
    cap = limited(resource.RLIMIT_DATA, 2**30)
    assert message in refusal(command, small_study(tmp_path, **changes), timeout=30, **cap)


def test_a_ready_panel_past_the_limits_is_refused_within_little_memory(tmp_path):
    rows = np.arange(150_000)
    pd.DataFrame({"cell": rows, "time": np.datetime64("1700-01-01") + rows, "y": 1}).to_csv(
        tmp_path / "panel.csv", index=False
    )
    config = write_config(tmp_path, panel={"path": "panel.csv"})
    assert "The limits are" in refusal("check", config, **limited(resource.RLIMIT_DATA, 2**30))


@pytest.mark.long
def test_a_study_within_the_limits_but_not_the_memory_gets_a_message(tmp_path):
    config = small_study(tmp_path, grid={"cell_size_km": 0.1})
    result = run_module("causalgrid", "run", config, **limited(resource.RLIMIT_DATA, 2**30))
    assert "memory" in result.stderr
    assert "Traceback" not in result.stderr
    assert not contents(tmp_path / "results")
