"""All Iraq by day, from the files to an intervention's estimates, in one fresh process.

python benchmarks/intervention_iraq.py [CELL_KM]
"""

import resource
import sys
import time
from pathlib import Path

import geopandas as gpd
import shapely

import causalgrid as cg

IRAQ = Path(__file__).parents[2] / "shared/data/iraq"
CELL_KM = 7.35  # about 8,400 cells, as geocausal's 128 x 128 pixels have inside the border

if __name__ == "__main__":
    histories = {
        f"{name}_{days}": {"kind": "history", "of": name, "periods": days, "km": 20}
        for name in ("strikes", "attacks")
        for days in (1, 7, 30)
    }
    baghdad = gpd.GeoSeries([shapely.Point(44.37, 33.31)], crs=4326)
    flights = {"kind": "events", "path": IRAQ / "airstrikes.csv"}
    panel = cg.build_panel(
        {
            "region": IRAQ / "iraq_window.geojson",
            "grid": {"cell_size_km": [*sys.argv[1:], CELL_KM][0], "crs": "EPSG:32638"},
            "time": {"start": "2007-02-23", "end": "2008-07-05", "step": "day"},
            "variables": {
                "strikes": flights | {"keep": {"type": "Airstrike"}},
                "attacks": {"kind": "events", "path": IRAQ / "insurgencies.csv"},
                "baghdad_km": {"kind": "distance", "data": baghdad},
                **histories,
            },
        }
    )
    built = time.process_time()
    fit = cg.estimate_intervention(
        panel, "strikes", "attacks", [*histories, "baghdad_km"], time_spline=3, periods=[1, 3, 7]
    )
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(fit.durations.to_string(index=False))
    print(f"{panel.sizes['cell']:,} cells, {len(fit.coefficients) - 1} covariates")
    print(
        f"{time.process_time():.1f} CPU s, of which {built:.1f} to the panel; {megabytes:,.0f} MB"
    )
