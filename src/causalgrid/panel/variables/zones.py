"""Variables of kind `zones`: the name of the polygon that holds most of each cell."""

import numpy as np
import pandas as pd
import shapely

from causalgrid.config.variables import Zones
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables.polygons import overlapping_pieces, read_polygons
from causalgrid.panel.variables.prepared import Prepared, as_codes


def prepare_zones(spec: Zones, grid: Grid, periods: Periods) -> Prepared:
    ledger = Ledger("polygons")
    layers, names = [], []
    for layer in read_polygons(spec, ledger, [spec.column]):
        text = layer.table.labels(layer.table.require(spec.column)).to_numpy(False)
        ledger.sift(layer.kept, "no name", text == "")
        layers.append(layer)
        names.append(text[layer.kept])
    polygon, cell, pieces = overlapping_pieces(layers, grid, ledger)
    overlaps = pd.DataFrame(
        {"cell": cell, "name": np.concatenate(names)[polygon], "area": shapely.area(pieces)}
    )
    totals = (
        overlaps.groupby(["cell", "name"], as_index=False).sum().sort_values("area", kind="stable")
    )
    largest = totals.drop_duplicates("cell", keep="last").set_index("cell")["name"]
    codes, labels = as_codes(largest.reindex(range(len(grid))))
    return Prepared(codes, "", ledger, labels)
