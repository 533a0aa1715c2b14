"""Whole runs on other grids and on ready panels, with every optional part of the report."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from helpers import causalgrid, read_summary, write_config, write_shapes

from causalgrid.simulate.worlds import simulate_world

MARKUP = "<script>alert(1)</script> & 100% 숲"


@pytest.mark.parametrize(
    "placed", [{}, {"x": "east", "y": "north"}], ids=["no coordinates", "placed"]
)
def test_a_ready_panel_with_groups_weights_and_a_lasting_treatment(tmp_path, placed):
    frame = simulate_world("lasting", seed=0, effect=1, side=15).to_dataframe().reset_index()
    frame = frame.rename(columns={"x": "east", "y": "north", "time": "year"})
    frame["id"] = frame.groupby(["north", "east"]).ngroup().map("{:03}".format)
    frame["zone"] = np.where(frame["east"] < 70_000, "=SUM(A1)", MARKUP)
    frame["people"] = 1 + frame["north"] / 1e5
    frame.to_csv(tmp_path / "panel.csv", index=False)
    question = {"treatment": "treatment", "outcome": "outcome", "calibration": 20}
    sided = {"alternative": "greater", "constant_over": "space", "cell_block": 9, "period_block": 2}
    config = write_config(
        tmp_path,
        title=MARKUP,
        panel={"path": "panel.csv", "cell": "id", "time": "year", **placed},
        analyses={
            "main": question | {"by": "zone", "weights": "people"},
            "sided": question | sided,
        },
    )
    assert "Holm" in causalgrid("run", config, "--out", tmp_path / "out")

    main, sided = (read_summary(tmp_path / "out", name) for name in ("main", "sided"))
    low, high = main["estimates"]["guarded"]["ci"]
    assert (main["about"]["strategy"], low < 1 < high) == ("adoption", True)
    assert sided["estimates"]["across_cells"]["ci"][1] is None
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "<script>alert" not in page
    assert page.count("&lt;script&gt;alert(1)&lt;/script&gt; &amp; 100% 숲") >= 3
    groups = pd.read_csv(tmp_path / "out/analyses/main/tables/groups.csv")
    assert set(groups["group"]) == {MARKUP, "'=SUM(A1)"}
    assert gpd.read_file(tmp_path / "out/analyses/main/cells.gpkg")["cell"][0] == "000"
    holm = pd.read_csv(tmp_path / "out/tables/corrections.csv")["holm"]
    assert holm.min() == 2 * min(s["estimates"]["guarded"]["p_value"] for s in (main, sided))


@pytest.mark.parametrize(
    "grid",
    [
        {"cell_size_km": 25, "shape": "hexagon"},
        {"cell_size_degrees": 0.25},
        {"areas": "areas.gpkg", "id": "code"},
    ],
    ids=["hexagons", "degrees", "areas"],
)
@pytest.mark.long
def test_a_planted_effect_is_found_on_every_kind_of_grid(tmp_path, grid):
    rng = np.random.default_rng(0)

    def events(count):
        places = rng.uniform([10, 40], [12, 42], (count, 2))
        return pd.DataFrame(places, columns=["lon", "lat"]).assign(
            year=rng.integers(2001, 2013, count)
        )

    raids = events(1000)
    raids.to_csv(tmp_path / "raids.csv")
    pd.concat([events(2000), raids, raids]).to_csv(tmp_path / "fires.csv")
    areas = shapely.get_parts(
        shapely.voronoi_polygons(shapely.multipoints(raids[["lon", "lat"]][:60].to_numpy()))
    )
    write_shapes(tmp_path / "areas.gpkg", areas, code=[f"{n:02}" for n in range(60)])
    write_shapes(
        tmp_path / "zones.gpkg",
        [shapely.box(w, 39, w + 2, 43) for w in (9, 11)],
        name=["West", "East"],
    )
    variables = {name: {"kind": "events", "path": f"{name}.csv"} for name in ("raids", "fires")}
    config = write_config(
        tmp_path,
        region=[10, 40, 12, 42],
        grid=grid,
        time={"start": 2001, "end": 2012, "step": "year"},
        variables=variables | {"side": {"kind": "zones", "path": "zones.gpkg", "column": "name"}},
        analyses={
            "main": {"treatment": "raids", "outcome": "fires", "by": "side", "calibration": 0}
        },
    )
    causalgrid("run", config)
    summary = read_summary(tmp_path / "results")
    assert summary["estimates"]["guarded"]["effect"] == pytest.approx(2, abs=0.25)
    assert summary["comparisons"]["conley"]["effect"] == pytest.approx(2, abs=0.25)
    rows = summary["groups"]["guarded"]["rows"]
    assert [row["group"] for row in rows] == ["East", "West"]
    assert all(row["effect"] == pytest.approx(2, abs=0.5) for row in rows)
