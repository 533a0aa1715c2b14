"""The kind `ave`: the ladder of estimates, up to the average causal effect."""

import xarray as xr

from causalgrid.analyses.ave import prose
from causalgrid.analyses.ave.ladder import climb, design_of, fit_cells
from causalgrid.analyses.ave.rebuilt_panels import with_variants
from causalgrid.analyses.registry import Findings, Kind
from causalgrid.config.analyses import Ave


def analyse(panel: xr.Dataset, analysis: Ave, dag: object) -> Findings:
    ladder = climb(panel, analysis)
    return ladder.summary(analysis), ladder.arrays()


KIND = Kind(
    analyse=analyse,
    screen=lambda panel, analysis: f"{len(design_of(panel, analysis)[0].steps)} periods",
    methods=prose.methods,
    reach=prose.reach,
    fit_part=lambda panel, analysis: fit_cells(*design_of(panel, analysis), analysis),
    check_variants=with_variants,
)
