"""Tables with observed confounders. `gain` is each row's own effect."""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from causalgrid.simulate.fields import gaussian_fields

META_DESIGNS = "nie_a", "nie_b", "nie_c", "nie_d", "kunzel_unbalanced", "kunzel_confounded"


def simulate_table(design: str, seed: int, rows: int = 1600, columns: int = 4) -> pd.DataFrame:
    """The effect is 1 in every row. In `spatial`, all is alike over `east` and `north`."""
    rng, side = np.random.default_rng(seed), round(rows**0.5)
    if design == "spatial":
        draws = gaussian_fields(rng, (columns + 2, side, side), reach=1.5).reshape(columns + 2, -1)
        push = np.log(ndtr(draws[0]) / ndtr(-draws[0]))
    else:
        draws, push = rng.standard_normal((columns + 2, rows)), rng.logistic(size=rows)
    _, noise, a, b, *_ = draws
    nonlinear = np.tanh(a**2 - 0.7) if design == "curved_propensity" else 0
    x = 1.0 * (0.6 * a - 0.4 * b + nonlinear + push > 1)
    y = x + a + 0.5 * b + (a**2 + a * b if design == "curved_outcome" else 0) + noise
    north, east = np.divmod(np.arange(len(x)), side)
    table = {f"c{n}": values for n, values in enumerate(draws[2:])}
    return pd.DataFrame(table | {"x": x, "y": y, "east": east, "north": north})


def simulate_gains(design: str, seed: int, rows: int = 2000) -> pd.DataFrame:
    """The setups A to D of Nie and Wager (2021), and two after Künzel et al. (2019)."""
    rng = np.random.default_rng(seed)
    is_uniform = design in ("nie_a", "kunzel_confounded")
    c = rng.random((6, rows)) if is_uniform else rng.standard_normal((6, rows))
    propensity: np.ndarray | float
    match design:
        case "nie_a":
            wave = np.sin(np.pi * c[0] * c[1])
            base = wave + 2 * (c[2] - 0.5) ** 2 + c[3] + c[4] / 2
            propensity, gain = wave.clip(0.1, 0.9), (c[0] + c[1]) / 2
        case "nie_b":
            base = np.maximum(c[0] + c[1], c[2]).clip(0) + (c[3] + c[4]).clip(0)
            propensity, gain = 0.5, c[0] + np.logaddexp(0, c[1])
        case "nie_c":
            base = 2 * np.logaddexp(0, c[:3].sum(axis=0))
            propensity, gain = expit(-c[1] - c[2]), np.ones(rows)
        case "nie_d":
            first, second = c[:3].sum(axis=0).clip(0), (c[3] + c[4]).clip(0)
            base, gain = (first + second) / 2, first - second
            propensity = 1 / (1 + np.exp(-c[0]) + np.exp(-c[1]))
        case "kunzel_unbalanced":
            base = np.linspace(-2, 2, 6) @ c + 5 * (c[0] > 0.5)
            propensity, gain = 0.05, 8 * (c[1] > 0.1)
        case _:
            base = 2 * c[0] - 1
            propensity, gain = (1 + 20 * c[0] * (1 - c[0]) ** 3) / 4, np.zeros(rows)
    x = 1.0 * (rng.random(rows) < propensity)
    y = base + (x - 0.5 if design.startswith("nie") else x) * gain + rng.standard_normal(rows)
    return pd.DataFrame({f"c{n}": v for n, v in enumerate(c)} | {"x": x, "y": y, "gain": gain})
