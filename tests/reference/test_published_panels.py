"""Mean-group estimates from R's plm 2.6.7, and the pooled slope in Stock and Watson."""

import numpy as np
import pandas as pd
import pytest
from helpers import SHARED, needs_shared

from causalgrid import estimate_ave
from causalgrid.estimators.design import make_design
from causalgrid.estimators.pooled import estimate_pooled
from causalgrid.inference.resampling import Resampling

pytestmark = needs_shared


def states(name):
    frame = pd.read_csv(SHARED / "tables" / name).rename(columns={"state": "cell", "year": "time"})
    return frame.set_index(["cell", "time"]).to_xarray()


def test_beer_tax_and_traffic_deaths():
    panel = states("fatalities.csv")
    panel["rate"] = 10_000 * panel["fatal"] / panel["pop"]
    assert estimate_ave(panel, "beertax", "rate", guard=False).effect == pytest.approx(
        0.2190128, abs=1e-7
    )
    design = make_design(panel, "beertax", "rate")
    naive = estimate_pooled(design, False, Resampling(99))
    assert naive.effect == pytest.approx(0.3646054, abs=1e-7)


@pytest.mark.parametrize(
    ("with_means", "effect", "error"),
    [(False, -0.1048507, 0.0799132), (True, 0.0899850, 0.1176040)],
)
def test_public_capital_and_output(with_means, effect, error):
    raw = states("produc.csv")
    panel = np.log(raw[["gsp", "pcap", "pc", "emp"]]).assign(unemp=raw["unemp"])
    means = {f"mean_{name}": panel[name].mean("cell") for name in panel if with_means}
    fit = estimate_ave(
        panel.assign(means), "pcap", "gsp", ["pc", "emp", "unemp", *means], guard=False
    )
    assert fit.effect == pytest.approx(effect, abs=1e-7)
    assert fit.cells["effect"].sem() == pytest.approx(error, abs=1e-7)
