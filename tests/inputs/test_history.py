"""The variable `history`, against distances taken one by one."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod

import causalgrid as cg
from causalgrid.panel.variables.history import nearness
from causalgrid.parallel import streaming


@given(st.integers(0, 99), st.integers(1, 300), st.integers(0, 200))
def test_the_nearest_event_is_never_missed(seed, cells, count):
    rng = np.random.default_rng(seed)
    points, events = rng.integers(0, 40, (cells, 2)) * 1.0, rng.normal(20, 15, (count, 2))
    period = np.sort(rng.integers(0, 5, count))
    near = np.exp(-np.linalg.norm(points[:, None] - events, axis=2) / 7)
    expected = np.column_stack([near[:, period == t].max(axis=1, initial=0) for t in range(5)])
    np.testing.assert_allclose(nearness(points, events, period, 5, 7), expected)


@pytest.mark.parametrize("most_in_memory", [2**24, 10])
def test_it_looks_back_and_never_at_its_own_period(most_in_memory, monkeypatch):
    monkeypatch.setattr(streaming, "MOST_IN_MEMORY", most_in_memory)
    events = pd.DataFrame({"lon": [10.5, 12.5, 10.5], "lat": 40.5, "year": [2001, 2003, 2006]})
    panel = cg.build_panel(
        {
            "region": [10, 40, 13, 41],
            "grid": {"cell_size_degrees": 1},
            "time": {"start": 2001, "end": 2006, "step": "year"},
            "variables": {
                "raids": {"kind": "events", "data": events},
                "recent": {"kind": "history", "of": "raids", "periods": 2, "km": 100},
            },
        }
    )
    metres = [Geod(ellps="WGS84").inv(10.5, 40.5, lon, 40.5)[2] for lon in (10.5, 11.5, 12.5)]
    west = np.exp(-np.array(metres) / 1e5)
    expected = np.column_stack(
        [west * np.nan, west * np.nan, west, west[::-1], west[::-1], 0 * west]
    )
    np.testing.assert_allclose(panel["recent"], expected, rtol=1e-4)


def test_a_panel_with_no_places_is_refused():
    frame = pd.DataFrame({"cell": [1, 1, 2, 2], "time": [1, 2, 1, 2], "raids": [1, 0, 0, 1]})
    recent = {"kind": "history", "of": "raids", "km": 5}
    panel = {"data": frame, "cell": "cell", "time": "time"}
    with pytest.raises(cg.CausalgridError, match=r"variables\.recent: history needs every cell's"):
        cg.build_panel({"panel": panel, "variables": {"recent": recent}})
