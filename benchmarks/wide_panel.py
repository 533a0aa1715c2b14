"""A whole run on a ready panel with 60 columns, against one with only the 2 that it uses.

python benchmarks/wide_panel.py [CELLS]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv
from timing import apart, header, row, save_config, shown, time_command

PERIODS = 50


def write(folder, cells, width):
    rng, (cell, time) = np.random.default_rng(0), np.divmod(np.arange(cells * PERIODS), PERIODS)
    columns = {f"v{n}": rng.normal(size=len(cell)).round(4) for n in range(width)}
    pyarrow.csv.write_csv(pa.table({"cell": cell, "time": time, **columns}), folder / "p.csv")
    save_config(folder, panel="p.csv", analyses={"main": {"treatment": "v0", "outcome": "v1"}})


if __name__ == "__main__":
    cells = int(sys.argv[1]) if sys.argv[1:] else 20_000
    header("columns", "rows", "command line")
    for width in (2, 60, 2, 60):
        with TemporaryDirectory() as folder:
            apart(write, Path(folder), cells, width)
            took = time_command("causalgrid", "run", Path(folder, "config.yaml"))
            row(str(width), f"{cells * PERIODS:,}", shown(*took))
