"""Published regressions, each from a config alone. The values are fixest's, or PyFixest's."""

import pytest
from helpers import SHARED, needs_shared

import causalgrid as cg
from causalgrid.analyses.registry import analyse
from causalgrid.config.study import Study

pytestmark = needs_shared

STATES, COUNTRIES = ["state", "year"], ["iso", "year"]
TWO_WAY = {"fixed_effects": ["cell", "time"], "cluster": "cell"}
CASTLE = {"treatment": "post", "outcome": "l_homicide", "weights": "popwt", "cluster": "state"}
CIGAR = {"treatment": "lprice", "outcome": "lsales", "covariates": "lndi"}
GUNS = ["prisoners", "density", "income", "population", "afam", "cauc", "male"]
HARVEST = {"treatment": "harvest_area", "outcome": "violence", "covariates": "rain"}
HARVEST |= {"fixed_effects": ["cell", "time", "country^year"], "cluster": "cell"}
COLUMNS = [
    ("castle.csv", STATES, CASTLE | {"fixed_effects": STATES}, [(0.075533247, 0.033193607)]),
    (
        "castle.csv",
        STATES,
        CASTLE | {"fixed_effects": ["state", "region^year"]},
        [(0.085709741, 0.026248987)],
    ),
    (
        "guns.csv",
        STATES,
        TWO_WAY | {"treatment": "law", "outcome": "lvio", "covariates": GUNS},
        [(-0.027993602, 0.040716826)],
    ),
    ("cigar.csv", STATES, TWO_WAY | CIGAR, [(-1.0348844, 0.21896348)]),
    (
        "cigar.csv",
        STATES,
        CIGAR | {"fixed_effects": STATES, "conley_km": 500},
        [(-1.0348844, 0.16576623)],
    ),
    (
        "djo.csv",
        ("id", "year"),
        {
            "treatment": ["wtem", "wtem:poor"],
            "outcome": "g",
            "fixed_effects": ["id", "region^year", "poor^year"],
            "cluster": ["parent", "region^year"],
        },
        [(0.26094366, 0.29598317), (-1.6551452, 0.46258656)],
    ),
    (
        "bhm.csv",
        COUNTRIES,
        {
            "treatment": ["temp", "temp:temp"],
            "outcome": "growth",
            "fixed_effects": ["time", "cell[time, time^2]"],
            "cluster": "iso",
        },
        [(0.012680427, 0.0037165301), (-0.00049424295, 0.00011613525)],
    ),
    (
        "bruckner_ciccone.csv",
        COUNTRIES,
        {
            "treatment": "gdp_g",
            "outcome": "war_prio_on",
            "instruments": ["ind", "oecd_export"],
            "fixed_effects": ["time", "cell[time]"],
            "cluster": "iso",
        },
        [(-0.81261257, 0.15615141)],
    ),
    ("seasia.csv.gz", ("cell_id", "month"), HARVEST, [(0.036360669, 0.014310432)]),
    (
        "seasia.csv.gz",
        ("cell_id", "month"),
        HARVEST | {"family": "poisson"},
        [(0.014209816, 0.023308228)],
    ),
]


def summary_of(file, axes, keys, variables=None):
    source = {"path": str(SHARED / "studies" / file), "x": "lon", "y": "lat"}
    config = {
        "panel": source | dict(zip(("cell", "time"), axes, strict=True)),
        "variables": variables or {},
        "analyses": {"column": {"kind": "regression"} | keys},
    }
    return analyse(cg.build_panel(config), Study(**config).analyses["column"], None)[0]


@pytest.mark.parametrize(("file", "axes", "keys", "published"), COLUMNS)
def test_a_published_column(file, axes, keys, published):
    summary = summary_of(file, axes, keys)
    for (effect, error), row in zip(published, summary.term_rows, strict=False):
        assert row["effect"] == pytest.approx(effect, rel=1e-7)
        assert row["standard_error"] == pytest.approx(error, rel=1e-5)
    if "instruments" in keys:
        assert "rests on LBR" in summary.checks["first_stage"].message
    if "family" in keys:
        assert summary.headline.rows_used == 33_528


def test_first_differences_of_aid_and_violence_in_iraq():
    changes = {"attacks": "p_S1", "aid": "p_ms_cerp_small", "troops": "a_of_batt"}
    variables = {name: {"kind": "difference", "of": of} for name, of in changes.items()}
    variables |= {f"earlier_{name}": {"kind": "lag", "of": name} for name in ("attacks", "troops")}
    keys = {"treatment": "aid", "outcome": "attacks", "weights": "POP", "cluster": "district"}
    keys["covariates"] = [
        "earlier_attacks",
        "troops",
        "earlier_troops",
        "su_vyr3",
        "su_vyr4",
        "su_vyr5",
    ]
    axes = "district", "halfyr"
    fit = summary_of("iraq_cerp.csv", axes, keys | {"fixed_effects": "year"}, variables).headline
    assert (round(fit.effect, 4), round(fit.standard_error, 4)) == (-0.0634, 0.0167)


def test_one_treated_state_gives_the_comparison_no_test():
    keys = {"kind": "ave", "treatment": "treated", "outcome": "packs", "calibration": 0}
    beside = summary_of("prop99.csv", STATES, keys).comparisons
    assert beside["clustered"].effect == pytest.approx(-27.349, abs=1e-3)
    assert [one.p_value for one in beside.values()] == [None] * len(beside)
