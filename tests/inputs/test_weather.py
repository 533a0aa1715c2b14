"""Weather measures, which are taken for each pixel and day before any mean."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import variable, write_raster
from hypothesis import given, settings
from hypothesis import strategies as st

from causalgrid import CausalgridError
from causalgrid.config.rasters import Daily
from causalgrid.panel.zonal.weather import DailyMeasure

AXES = {"lat": [41.75, 41.25, 40.75, 40.25], "lon": [10.25, 10.75, 11.25, 11.75]}
MONTHS = {"start": "2004-01", "end": "2004-02", "step": "month"}
GROWING = {"measure": "degree_days", "above": 10, "cap": 30}


def weather(step="D", start="2004-01-01", end="2004-03-01", seed=0, **calendar):
    """Whole degrees, so that many days fall on the end of a range."""
    times = xr.date_range(start, end, freq=step, inclusive="left", **calendar)
    values = np.random.default_rng(seed).integers(-5, 40, (len(times), 4, 4)).astype(float)
    return xr.DataArray(values, {"time": times, **AXES}, name="t")


def measured(folder, data, daily, **spec):
    data.to_netcdf(folder / "t.nc")
    spec = {"kind": "raster", "path": "t.nc", "daily": daily, **spec}
    return variable(folder, spec, time=MONTHS)


def by_cell_and_month(days):
    area = np.cos(np.radians(days["lat"])) * days.notnull()
    in_cells = [a.coarsen(lat=2, lon=2).sum() for a in (days * area, area)]
    months = (
        (in_cells[0] / in_cells[1]).resample(time="MS").sum().sel(time=slice("2004", "2004-02"))
    )
    return months.sortby("lat").transpose("lat", "lon", "time").to_numpy().reshape(4, -1)


def assert_months(values, days):
    np.testing.assert_allclose(values, by_cell_and_month(days), 5e-5)


@pytest.mark.parametrize("in_kelvin", [False, True])
@pytest.mark.parametrize(
    ("daily", "expected"),
    [
        (GROWING, lambda t: t.clip(10, 30) - 10),
        ({"measure": "degree_days", "below": 18}, lambda t: (18 - t).clip(0)),
        ({"measure": "days", "min": 20, "below": 30}, lambda t: (t >= 20) & (t < 30)),
        ({"measure": "days", "above": 0, "max": 25}, lambda t: (t > 0) & (t <= 25)),
        ({"measure": "power", "exponent": 3}, lambda t: t**3),
    ],
)
def test_a_measure_comes_before_the_means(tmp_path, daily, expected, in_kelvin):
    days = weather()
    stored = (days + 273.15).astype("float32").assign_attrs(units="K") if in_kelvin else days
    assert_months(measured(tmp_path, stored, daily, over_time="sum")[0], expected(days))


@pytest.mark.parametrize(
    ("within_day", "offset", "calendar"),
    [("mean", 0, "standard"), ("max", -6, "standard"), ("min", 0, "360_day")],
)
def test_steps_become_days_first(tmp_path, within_day, offset, calendar):
    steps = weather("6h", "2003-12-30", "2004-03-02", calendar=calendar)
    daily = {"measure": "degree_days", "above": 5, "within_day": within_day, "utc_offset": offset}
    days = getattr(steps.shift(time=offset // 6).resample(time="D"), within_day)()
    assert_months(measured(tmp_path, steps, daily)[0], (days - 5).clip(0))


@pytest.mark.parametrize(
    ("daily", "expected"),
    [
        (GROWING, lambda t: t.clip(10, 30) - 10),
        ({"measure": "degree_days", "below": 18}, lambda t: (18 - t).clip(0)),
        ({"measure": "days", "min": 20, "below": 30}, lambda t: (t >= 20) & (t < 30)),
    ],
)
def test_the_single_sine_is_the_mean_along_the_curve(tmp_path, daily, expected):
    low = weather()
    high = low + weather(seed=1).clip(0) / 3
    low.isel(time=slice(31, None)).to_netcdf(tmp_path / "low.nc")
    daily = daily | {"within_day": "sine", "minimum": {"path": "low.nc"}}
    values, ledger = measured(tmp_path, high, daily)
    phase = xr.DataArray(np.pi * (np.arange(2000) + 0.5) / 2000, dims="phase")
    curve = (high + low) / 2 + (high - low) / 2 * np.cos(phase)
    along = by_cell_and_month(expected(curve).mean("phase"))
    np.testing.assert_allclose(values[:, 1], along[:, 1], 3e-4)
    assert np.isnan(values[:, 0]).all()
    assert "Periods that lack a day, and are missing: 1." in ledger["notes"]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(-20, 40), min_size=3, max_size=3), st.sampled_from(["mean", "sine"]))
def test_the_two_sides_of_a_threshold_make_up_the_day(degrees, within_day):
    *extremes, level = degrees

    def day(measure, **ends):
        taken = DailyMeasure(Daily(measure=measure, within_day=within_day, **ends), "")
        return taken(np.array(extremes, float).reshape(1, 2, 1, 1)).item()

    assert day("days", below=level) + day("days", min=level) == pytest.approx(1)
    net = day("degree_days", above=level) - day("degree_days", below=level)
    assert net == pytest.approx(np.mean(extremes) - level, abs=1e-9)


def test_what_is_missing_is_never_a_day_of_zero(tmp_path):
    steps = weather("12h")
    steps[70, 0, 0] = steps[72, 2:, 2:] = np.nan
    daily = {"measure": "days", "min": 20, "within_day": "max"}
    values, ledger = measured(tmp_path, steps.drop_isel(time=9), daily)
    days = steps.resample(time="D").max(skipna=False)
    expected = by_cell_and_month((days >= 20).where(days.notnull()))
    expected[:, 0] = expected[1, 1] = np.nan
    np.testing.assert_allclose(values, expected, 5e-5)
    assert ledger["dropped"] == {"no data, or in an earlier tile": 5}
    assert "Days that lack a step, and are missing: 1." in ledger["notes"]


def test_a_file_for_each_day_with_weights(tmp_path):
    days, people = weather(), weather(seed=2)[0].clip(1)
    for day in days:
        name = f"t_{pd.Timestamp(day['time'].item()):%Y%m%d}.tif"
        write_raster(tmp_path / name, day.to_numpy().astype("int16"))
    write_raster(tmp_path / "people.tif", people.to_numpy())
    spec = {"kind": "raster", "path": "t_*.tif", "daily": GROWING}
    spec["weights"] = {"path": "people.tif", "holds": "counts"}
    totals = ((days.clip(10, 30) - 10) * people.to_numpy()).resample(time="MS").sum()
    expected = totals.coarsen(lat=2, lon=2).sum() / people.coarsen(lat=2, lon=2).sum().to_numpy()
    values = variable(tmp_path, spec, time=MONTHS)[0]
    np.testing.assert_allclose(values, expected.sortby("lat").to_numpy().reshape(2, 4).T)


@pytest.mark.parametrize(
    ("data", "daily", "message"),
    [
        (weather() + 273.15, GROWING, "from_kelvin: true"),
        (weather() + 273.15, {"measure": "days", "min": 30}, "from_kelvin: true"),
        (weather() + 273.15, {"measure": "degree_days", "below": 18}, "from_kelvin: true"),
        (weather() + 273.15, {"measure": "power", "exponent": 2}, "from_kelvin: true"),
        (weather(), GROWING | {"from_kelvin": True}, "from_kelvin: false"),
        (weather(), {"measure": "days", "min": 303}, "from -5 to 39: no day counts"),
        (weather(), {"measure": "degree_days", "below": 291}, "far from all"),
        (weather().where(lambda t: t > 0, -9999), GROWING, "nodata: -9999"),
        (weather("MS"), GROWING, "hides the single days"),
        (weather("6h"), GROWING, "a day has 4 values"),
        (weather(), GROWING | {"within_day": "sine"}, "'minimum'"),
        (weather(), GROWING | {"below": 3}, "or else 'below'"),
        (weather(), {"measure": "days", "cap": 3}, "takes no 'cap'"),
    ],
)
def test_a_measure_that_cannot_be_meant_is_refused(tmp_path, data, daily, message):
    with pytest.raises(CausalgridError, match=message):
        measured(tmp_path, data, daily, over_time="sum")
