"""The blocks of a page of the manual, and a way to run its commands."""

import os
import re
import subprocess
import sys
from pathlib import Path

INSTALLING = "python3 -m venv", "pip install", "make "  # tests/install and CI do that


def blocks(page):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [block for block in found if block[0] != "pycon"]  # those run as doctests


def run_commands(text, folder):
    lines = [line for line in text.splitlines() if not line.startswith(INSTALLING)]
    # These need a cluster, which tests/cluster has. Here their arguments are checked.
    lines = [
        f"{line} {'--' * (' -- ' not in line)} --dry-run"
        if re.search("--slurm|--scheduler", line)
        else line
        for line in lines
    ]
    (stand_ins := folder / ".bin").mkdir(exist_ok=True)
    (stand_ins / "sbatch").touch(0o755)
    path = os.pathsep.join([str(Path(sys.executable).parent), str(stand_ins), os.environ["PATH"]])
    how = {"cwd": folder, "env": os.environ | {"PATH": path}, "capture_output": True, "text": True}
    result = subprocess.run(["bash", "-ec", "\n".join(lines)], timeout=600, **how)
    assert result.returncode == 0, result.stderr
    return result.stdout
