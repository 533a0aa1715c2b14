"""The Iraq study through the command line, against pandas and R's plm 2.6.7."""

import json

import pytest
import yaml
from helpers import CHECKOUT, SHARED, causalgrid, needs_shared, read_summary, refusal, variable

from causalgrid import CausalgridError

pytestmark = needs_shared


def check_reference(folder):
    causalgrid("run", folder / "config.yaml")
    ledger = json.loads((folder / "results/ledger.json").read_bytes())
    assert (ledger["airstrike"]["used"], ledger["attacks"]["used"]) == (2441, 67730)
    for name, cells, effect in (("same_week", 112, 3.236249924), ("next_week", 111, 2.243052033)):
        summary = read_summary(folder / "results", name)
        lscm = summary["estimates"]["lscm"]
        assert (lscm["cells_used"], lscm["p_value"]) == (cells, 0.002)
        assert lscm["effect"] == pytest.approx(effect, abs=1e-8)
        why = summary["checks"]["shared_course"]
        assert why["status"] == "warn"
        assert "should not be read as causal: attacks fell over time" in why["message"]
        assert "as if the treatment answered the outcome" in why["message"]
    assert read_summary(folder / "results", "more_strikes")["estimates"]["hajek"]["ci"]
    assert "Where the change falls" in (folder / "results/report.html").read_text(encoding="utf-8")


def test_from_the_converted_files(tmp_path):
    (tmp_path / "data").symlink_to(SHARED / "iraq")
    config = yaml.safe_load((CHECKOUT / "config/iraq.yaml").read_text())
    # The long test below runs it whole.
    config["robustness"] = {"cell_sizes": [40]}
    for analysis in config["analyses"].values():
        analysis |= {} if "kind" in analysis else {"calibration": 5}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    check_reference(tmp_path)


@pytest.mark.long
def test_from_the_original_files_on_a_server(tmp_path, serve):
    causalgrid(
        "init", tmp_path / "iraq", "--example", "iraq", "--source", serve(SHARED / "iraq/source")
    )
    check_reference(tmp_path / "iraq")


def test_a_changed_download_is_refused_and_leaves_no_study(tmp_path, serve):
    (tmp_path / "airstrikes.rda").write_bytes(b"something else")
    assert "sha256" in refusal(
        "init", tmp_path / "iraq", "--example", "iraq", "--source", serve(tmp_path)
    )
    assert not (tmp_path / "iraq").exists()


def test_the_months_between_the_files_are_never_zeros(tmp_path):
    study = {
        "region": SHARED / "iraq/iraq_window_epsg6646.gpkg",
        "grid": {"cell_size_km": 50},
        "time": {"start": "2006-01", "end": "2008-06", "step": "month"},
    }
    spec = {"kind": "events", "path": SHARED / "iraq/insurgencies*.csv"}
    with pytest.raises(CausalgridError, match=r"no events at all in 2006-10 to 2007-01.*'covers'"):
        variable(tmp_path, spec, **study)
    covers = [
        {"start": "2006-01-01", "end": "2006-09-24"},
        {"start": "2007-02-23", "end": "2008-07-05"},
    ]
    values, _ = variable(tmp_path, spec | {"covers": covers}, **study)
    assert (values.sum(axis=0) > 0).tolist() == [True] * 8 + [False] * 6 + [True] * 16
    assert (values[:, 8:14] != values[:, 8:14]).all()
