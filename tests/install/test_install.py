"""Each way to install, in a clean environment and outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import CHECKOUT, read_summary

pytestmark = pytest.mark.install
UV = Path(sys.executable).with_name("uv")
# The superuser writes where it likes, unless it gives up that right.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=1500, **options)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
    return result.stdout


def wheel(folder):
    """With the versions of the lock file, so that CI fails only for a fault of ours."""
    call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=CHECKOUT)
    call(UV, "venv", "--python", sys.executable, folder / "env")
    options = "--python", folder / "env", "--constraint", CHECKOUT / "requirements.lock"
    call(UV, "pip", "install", *options, *folder.glob("*.whl"))


def git_url(folder):
    call(sys.executable, "-m", "venv", folder / "env")
    call(folder / "env/bin/pip", "install", f"git+{CHECKOUT.as_uri()}")


def conda(folder):
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    call("git", "clone", CHECKOUT, clone := folder / "clone")
    call("micromamba", "create", "-y", "-p", folder / "env", "-f", "environment.yml", cwd=clone)
    shutil.rmtree(clone)


@pytest.mark.parametrize("install", [wheel, git_url, conda])
def test_a_read_only_install_runs_the_default_study_and_compiles_once(install, tmp_path):
    install(tmp_path)
    (package,) = {path.resolve() for path in tmp_path.glob("env/lib/*/site-packages/causalgrid")}
    folders = [package, *filter(Path.is_dir, package.rglob("*"))]
    for folder in folders:
        folder.chmod(0o555)
    (home := tmp_path / "home").mkdir()
    clean = {"HOME": str(home), "PATH": "/usr/bin:/bin", "NUMBA_DEBUG_CACHE": "1"}

    def run(program, *args):
        command = *AS_A_USER, tmp_path / "env/bin" / program, *args
        return call(*command, cwd=home, env=clean | {"PYTHONUNBUFFERED": "1"})

    run("causalgrid", "init", "my-study")
    assert "data saved" in run("causalgrid", "run", "my-study/config.yaml")
    again = run("causalgrid", "run", "my-study/config.yaml", "--out", "again")
    assert "data loaded" in again
    assert "data saved" not in again
    assert not list(package.rglob("*.nbi"))
    low, high = read_summary(home / "again")["estimates"]["guarded"]["ci"]
    assert low < 0 < high
    assert read_summary(home / "again") == read_summary(home / "my-study/results")

    # Nor need there be any place for a cache.
    clean["HOME"] = str(package)
    script = (
        "import causalgrid; print(causalgrid.build_panel('my-study/config.yaml').sizes['time'])"
    )
    assert run("python", "-c", script) == "18\n"
    for folder in folders:
        folder.chmod(0o755)
