"""A finished study in one file, verified by a rerun in another place."""

import hashlib
import json
import shutil
import zipfile

import numpy as np
import pytest
import xarray as xr
import yaml
from helpers import causalgrid, refusal, small_study, write_config, write_raster

from causalgrid.workflow.archives.compare import differences

SUMMARY = "results/analyses/main/summary.json"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """With inputs beside the config, far from it, in dated folders, and with sidecar files."""
    root = tmp_path_factory.mktemp("archive")
    (folder := root / "private-name/study").mkdir(parents=True)
    config = yaml.safe_load(small_study(folder).read_text())
    for year in range(2001, 2011):
        (root / f"private-disk/rain/{year}").mkdir(parents=True)
        rain = np.random.default_rng(year // 2).random((4, 4))
        write_raster(root / f"private-disk/rain/{year}/mm.tif", rain)
    config["variables"]["rain"] = {"kind": "raster", "path": root / "private-disk/rain/*/mm.tif"}
    config["dag"] = "rain -> {raids fires}; raids -> fires"
    path = write_config(folder, **config)
    causalgrid("run", path)
    causalgrid("archive", path, root / "bare.zip")
    causalgrid("archive", path, root / "whole.zip", "--with-inputs")
    return root, path


def changed(archive, copy, name, change, with_manifest):
    with zipfile.ZipFile(archive) as file:
        files = {name: file.read(name) for name in file.namelist()}
    files[name] = change(files[name])
    if with_manifest:
        manifest = json.loads(files["manifest.json"])
        digest = hashlib.sha256(files[name]).hexdigest()
        manifest["results"][name] = {"bytes": len(files[name]), "sha256": digest}
        files["manifest.json"] = json.dumps(manifest).encode()
    with zipfile.ZipFile(copy, "w") as file:
        for name, content in files.items():
            file.writestr(name, content)
    return copy


def test_by_default_it_holds_checksums_but_no_inputs_and_no_path_of_this_machine(study):
    with zipfile.ZipFile(study[0] / "bare.zip") as file:
        files = {name: file.read(name) for name in file.namelist()}
    assert {name.partition("/")[0] for name in files} == {
        *("config.yaml", "manifest.json", "requirements.txt", "results")
    }
    assert not [name for name, content in files.items() if b"private-" in content]
    listed = json.loads(files["manifest.json"])["inputs"]
    digest = hashlib.sha256((study[1].parent / "border.prj").read_bytes()).hexdigest()
    assert listed["inputs/study/border.prj"]["sha256"] == digest
    assert files[SUMMARY] == (study[1].parent / SUMMARY).read_bytes()
    assert f"numpy=={np.__version__}\n".encode() in files["requirements.txt"]


@pytest.mark.long
def test_inputs_are_found_by_their_checksums_wherever_they_lie(study, tmp_path):
    archive = shutil.copy(study[0] / "bare.zip", tmp_path)
    assert "Give the folder that has them as --inputs" in refusal("verify", archive)
    ignored = shutil.ignore_patterns("results", "*.zip")
    moved = shutil.copytree(study[0], tmp_path / "moved", ignore=ignored)
    (raids := next(moved.rglob("raids.csv"))).write_text(raids.read_text().replace("2003", "2004"))
    assert "raids.csv (there, but with other contents)" in refusal("verify", archive)
    shutil.copy(study[1].parent / "raids.csv", moved)
    assert "Verified: " in causalgrid("verify", archive)


def test_a_result_that_was_changed_is_found_with_or_without_its_checksum(study, tmp_path):
    def doubled(content):
        summary = json.loads(content)
        summary["estimates"]["guarded"]["effect"] *= 2
        return json.dumps(summary).encode()

    careless = changed(study[0] / "whole.zip", tmp_path / "a.zip", SUMMARY, doubled, False)
    assert "summary.json is not as its manifest says" in refusal("verify", careless)
    careful = changed(study[0] / "whole.zip", tmp_path / "b.zip", SUMMARY, doubled, True)
    _, only = refusal("verify", careful).splitlines()
    assert "main: estimates.guarded.effect was" in only


def test_a_panel_differs_only_beyond_rounding(study, tmp_path):
    results = study[1].parent / "results"
    copy = shutil.copytree(results, tmp_path / "copy")
    panel = xr.load_dataset(results / "panel.nc")
    panel["rain"] *= 1 + 1e-9
    panel["fires"][0, :2] = [np.nan, 99]
    panel.to_netcdf(copy / "panel.nc")
    (found,) = differences(results, copy, ["main"], revised := [])
    assert revised == []
    assert found == f"panel: 2 of the {panel['fires'].size} values of fires differ"


def test_what_is_unfinished_out_of_date_or_in_the_way_is_refused(study, tmp_path):
    root, config = study
    assert "already there" in refusal("archive", config, root / "bare.zip")
    assert "no finished run" in refusal("archive", config, tmp_path / "a.zip", "--out", tmp_path)
    edited = config.with_name("edited.yaml")
    edited.write_text(config.read_text().replace("calibration: 0", "lag: 1"))
    assert "has changed since" in refusal("archive", edited, tmp_path / "a.zip")
    assert "holds other files" in refusal("verify", root / "whole.zip", "--out", config.parent)
    (tmp_path / "cut.zip").write_bytes((root / "whole.zip").read_bytes()[:9000])
    assert "Check that it is complete" in refusal("verify", tmp_path / "cut.zip")


def test_a_download_is_fetched_again_and_its_token_stays_out(tmp_path, serve):
    (tmp_path / "web").mkdir()
    (tmp_path / "web/p.csv").write_text("cell,time,rain\na,1,2\na,2,3\n")
    digest = hashlib.sha256((tmp_path / "web/p.csv").read_bytes()).hexdigest()
    url = f"{serve(tmp_path / 'web')}/p.csv?key=secret"
    config, archive = write_config(tmp_path, panel={"url": url, "sha256": digest}), "new/a.zip"
    causalgrid("run", config)
    causalgrid("archive", config, archive, cwd=tmp_path)
    with zipfile.ZipFile(tmp_path / archive) as file:
        assert not [name for name in file.namelist() if b"secret" in file.read(name)]
    shutil.rmtree(tmp_path / "cache")
    assert "Verified: " in causalgrid("verify", archive, cwd=tmp_path)
