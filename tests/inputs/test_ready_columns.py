"""Which rows and columns of a ready table become the panel."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import prepare, write_config

from causalgrid import CausalgridError, as_panel, build_panel
from causalgrid.panel.build import prepare_study
from causalgrid.workflow.archives.compare import differences
from causalgrid.workflow.plan import make_plan

STATES = pd.DataFrame(
    {"code": [11, 12, 13, 14], "people": [1581, 734, 3484, 451], "km2": [238, 164, 1559, 224]}
).assign(rate=[0.2, 0.5, 0.1, 0.4])


@pytest.mark.parametrize(
    "total",
    [
        {"name": "North", "people": 6251, "km2": 2185},  # its parts are rounded
        {"name": "North", "code": 1, "people": 6250, "km2": 2185, "rate": 0.3},
        {"name": "TOTAL:", "code": 99, "people": 7000, "rate": 0.3},  # a part is withheld
    ],
)
def test_a_total_among_the_rows_is_asked_about(tmp_path, total):
    frame = pd.concat([STATES.assign(name=[*"abcd"]), pd.DataFrame([total])])
    frame[["name", *STATES]].to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(CausalgridError, match=f"row 6: name '{total['name']}' looks like"):
        prepare(tmp_path, table="t.csv")
    panel, ledger = prepare(tmp_path, table={"path": "t.csv", "totals": "drop"})
    assert panel["people"].values.tolist() == STATES["people"].tolist()
    assert ledger["people"]["dropped"] == {"a total of others": 1}


@pytest.mark.parametrize("by_year", [True, False])
def test_a_total_among_the_cells_is_asked_about(by_year):
    rows = pd.concat(STATES.assign(time=t, people=STATES["people"] + t) for t in (1, 2, 3))
    sums = rows.groupby(rows["time"] if by_year else np.full(12, 3))[["people"]].sum()
    frame = pd.concat([rows, sums.assign(code=0, time=sums.index)]).reset_index(drop=True)
    with pytest.raises(CausalgridError, match="the cell '0' looks like the total"):
        as_panel(frame, "code")
    assert as_panel(frame, "code", totals="drop").identical(as_panel(rows, "code"))


def test_named_subtotals_and_totals_of_either_sign_are_dropped():
    for names, values, kept in (
        ("a,b,Total N,c,d,Subtotal,Total", [1, 2, 3, 6, 1, 7, 10], [1, 2, 6, 1]),
        ("a,b,c,Total", [-10, 2, 6, -2], [-10, 2, 6]),
    ):
        frame = pd.DataFrame({"name": names.split(","), "v": values})
        panel = build_panel({"table": {"data": frame, "totals": "drop"}})
        assert panel["v"].values.tolist() == kept


@pytest.mark.parametrize("ids", [["01", "1"], ["1", "1.0"]])
def test_a_code_that_a_spreadsheet_changed_does_not_split_its_cell(ids):
    with pytest.raises(CausalgridError, match=f"both '{ids[0]}' and '{ids[1]}'"):
        as_panel(pd.DataFrame({"cell": ids, "time": [1, 2], "v": 1}))
    assert as_panel(pd.DataFrame({"cell": ids, "time": 1, "v": 1})).sizes["cell"] == 2


def test_a_large_unit_or_a_chance_sum_is_no_total():
    for people in ([1, 2, 3, 0], [1, 2, 4, 7], [1, 2, 4, 700]):
        assert build_panel({"table": STATES.assign(people=people)}).sizes["cell"] == 4


def test_a_plain_tables_own_cell_is_kept():
    frame = STATES.assign(cell=[5, 5, 6, 6])
    assert build_panel({"table": frame})["cell_"].values.tolist() == [5, 5, 6, 6]
    asked = {"kind": "regression", "treatment": "rate", "outcome": "people"}
    for key in ("cluster", "fixed_effects", "covariates"):
        with pytest.raises(CausalgridError, match="Write 'cell_'"):
            build_panel({"table": frame, "analyses": {"a": asked | {key: ["cell"]}}})
        build_panel({"table": frame, "analyses": {"a": asked | {key: ["cell_"]}}})


@pytest.mark.parametrize("name", ["p.csv", "by_time.csv", "p.parquet", "p.nc"])
def test_a_run_reads_the_columns_that_it_uses_and_any_groupings(tmp_path, name):
    rng, (cell, time) = np.random.default_rng(0), np.divmod(np.arange(900), 3)
    series = ["d", "out", "placebo", "source", "filter", "node", "spare"]
    frame = pd.DataFrame(rng.random((900, 7)), columns=series).assign(
        cell=cell, time=time, count=time + cell, zone=cell % 7, land=np.where(cell % 2, "a", "b")
    )
    frame = frame.assign(area_km2=cell + 0.5, height=cell + 0.25)
    if name == "p.nc":
        as_panel(frame).to_netcdf(tmp_path / name)
    elif name == "p.parquet":
        frame.to_parquet(tmp_path / name)
    else:
        frame.sort_values("cell" if name == "p.csv" else "time").to_csv(tmp_path / name)
    main = {"treatment": "d", "outcome": "out", "placebos": ["placebo"]}
    study = {
        "variables": {"logged": {"kind": "log", "of": "source"}},
        "analyses": {"main": main | {"keep": {"filter": {"min": 0.1}}}},
        "dag": "dag { node -> out; d -> out }",
    }

    def of_a_run(**keys):
        plan = make_plan(write_config(tmp_path, **study | keys))
        return prepare_study(plan.study, plan.in_the_dag, plan.used_columns)

    panel, ledger = of_a_run(panel=name)
    whole = build_panel(write_config(tmp_path, panel=name, **study))
    unused = {"spare", "count"} | ({"height"} if name != "p.nc" else set())
    assert panel.identical(whole.drop_vars(unused))
    assert "all_columns: true" in str(ledger)
    assert of_a_run(panel={"path": name, "all_columns": True})[0].identical(whole)
    assert of_a_run(panel=name, analyses={}, dag=None)[0].identical(whole)


def test_an_archive_that_kept_unused_columns_still_verifies(tmp_path):
    folders = tmp_path / "archived", tmp_path / "rerun"
    for folder, names in zip(folders, (["people", "km2"], ["people"]), strict=True):
        folder.mkdir()
        STATES[names].to_xarray().to_netcdf(folder / "panel.nc")
        (folder / "ledger.json").write_text(json.dumps(dict.fromkeys(names, 4)))
    assert not [*differences(*folders, [], [], ["people"])]
    for used in (None, ["people", "km2"]):
        assert len([*differences(*folders, [], [], used)]) == 2
