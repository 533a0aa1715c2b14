"""A new kind of analysis needs only its model and its module."""

import sys
from types import SimpleNamespace
from typing import Literal

import numpy as np
import pytest
import xarray as xr
from helpers import as_panel

from causalgrid.analyses import on_rows, registry
from causalgrid.analyses.summary import Summary
from causalgrid.config.analyses import MODELS, OnRows
from causalgrid.estimators.design import make_design
from causalgrid.estimators.two_way import TwoWay
from causalgrid.report.methods import methods_paragraph


class Slope(OnRows):
    kind: Literal["slope"] = "slope"


def analyse(panel, analysis, dag):
    rows = on_rows.rows_of(panel, analysis)
    fit = on_rows.plain_regression(rows, analysis)
    return on_rows.summary_of(panel, rows, analysis, fit, [], {}), xr.Dataset()


def test_a_new_kind_is_fitted_stored_and_described(monkeypatch, tmp_path):
    kind = registry.Kind(
        analyse=analyse,
        screen=on_rows.screen_rows,
        methods=lambda summary, _: on_rows.rows_methods(summary, "by a line"),
        reach=on_rows.rows_reach,
    )
    monkeypatch.setitem(MODELS, "slope", Slope)
    monkeypatch.setitem(sys.modules, "causalgrid.analyses.slope", SimpleNamespace(KIND=kind))
    a, b = np.random.default_rng(0).normal(size=(2, 50))
    summary, _ = registry.analyse(as_panel(a=a, b=b), Slope(treatment="a", outcome="b"), None)
    summary.save(tmp_path / "summary.json")
    stored = Summary.load(tmp_path / "summary.json")
    assert stored.headline.effect == pytest.approx(np.polyfit(a, b, 1)[0])
    assert "the effect of a on b, by a line" in methods_paragraph(stored, {}, "50 rows")


@pytest.mark.parametrize("model", MODELS.values())
def test_each_kind_has_its_module(model):
    (name,) = (name for name, known in MODELS.items() if known is model)
    assert isinstance(registry.kind_of(model.model_construct(kind=name)), registry.Kind)


def test_several_treatments_are_lagged_and_fitted_together():
    a, b = np.random.default_rng(0).normal(size=(2, 30, 9))
    b += a
    panel = as_panel(a=a, b=b, out=np.roll(2 * a - 3 * b, 1, axis=1) + np.arange(9) ** 2)
    for names, effect in ((["a", "b"], 2), (["b", "a"], -3)):
        assert TwoWay.of(make_design(panel, names, "out", lag=1)).effect == pytest.approx(effect)
