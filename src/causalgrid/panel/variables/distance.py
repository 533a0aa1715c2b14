"""Variables of kind `distance`: from each cell's centre to the nearest feature."""

import numpy as np

from causalgrid.config.variables import Distance
from causalgrid.errors import CausalgridError
from causalgrid.panel.grid.cells import Grid
from causalgrid.panel.grid.nearness import distances_km
from causalgrid.panel.ledger import Ledger, describe_entry
from causalgrid.panel.periods import Periods
from causalgrid.panel.variables.prepared import Prepared
from causalgrid.panel.variables.shapes import read_layers


def prepare_distance(spec: Distance, grid: Grid, periods: Periods) -> Prepared:
    ledger = Ledger("features")
    layers = (layer for layer in read_layers(spec, ledger) if layer.kept.any())
    distances = [distances_km(grid, layer.shapes[layer.kept], layer.crs) for layer in layers]
    if not distances:
        raise CausalgridError(
            f"nothing is left to measure to: {describe_entry(ledger.as_dict())}. Check 'keep'."
        )
    return Prepared(np.min(distances, axis=0), "km", ledger)
