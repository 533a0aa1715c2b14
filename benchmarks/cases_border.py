"""The border design, on independent rows."""

import numpy as np
import pandas as pd
from cases_rows import one, rows, save
from rdrobust import rdrobust
from timing import within

import causalgrid as cg


def write(folder, size, rng):
    x = rng.uniform(-1, 1, size)
    y = np.sin(2 * x) + 5 * (x >= 0) + rng.standard_normal(size)
    save(folder, pd.DataFrame({"x": x, "y": y}), {"kind": "border"})


def jump(frame):
    return cg.estimate_border(frame, "x", "y").effect


def jump_by_rdrobust(frame):
    return rdrobust(frame["y"], frame["x"]).coef.iloc[0, 0]


CASES = {
    "border": one(
        "`border`",
        rows(1000, 100_000, 1_000_000),
        write,
        jump,
        {"rdrobust": jump_by_rdrobust},
        within(0.02),
    )
}
