"""Studies on a real Slurm."""

import subprocess
import time

import pytest
from helpers import causalgrid, read_summary, refusal, study_with_trees

pytestmark = pytest.mark.slurm
START = time.strftime("%Y-%m-%dT%H:%M:%S")


def jobs_in(folder):
    """Those that Slurm's accounts hold: state, megabytes and minutes."""
    fields = "--format=WorkDir,State,ReqMem,TimelimitRaw"
    command = ["sacct", "-XnP", "--units=M", f"--starttime={START}", fields]
    lines = subprocess.check_output(command, text=True).splitlines()
    rows = [line.split("|") for line in lines if line.startswith(f"{folder}|")]
    return [(state, float(memory[:-1]), int(minutes)) for _, state, memory, minutes in rows]


def test_a_split_study_gives_the_numbers_of_a_local_run(tmp_path):
    config = study_with_trees(tmp_path, jobs=2)
    causalgrid("run", config, "--out", tmp_path / "local")
    output = causalgrid("run", config, "--slurm", timeout=1200)
    assert "<- headline" in output
    assert read_summary(tmp_path / "results") == read_summary(tmp_path / "local")
    # Two rounds of two parts, and one job of each other rule.
    assert [state for state, *_ in jobs_in(tmp_path / "results")] == ["COMPLETED"] * 11
    assert "Nothing to do" in causalgrid("run", config, "--slurm")


def test_a_job_that_fails_asks_for_more_each_time_and_its_message_arrives(tmp_path):
    config = study_with_trees(tmp_path, learner="spline", contrast=[0, 99])
    assert "goes beyond the doses" in refusal("run", config, "--slurm", timeout=1200)
    failed = [needs for state, *needs in jobs_in(tmp_path / "results") if state == "FAILED"]
    assert [memory / failed[0][0] for memory, _ in failed] == pytest.approx([1, 2, 4], rel=0.01)
    assert [limit / failed[0][1] for _, limit in failed] == pytest.approx([1, 2, 4], rel=0.1)
