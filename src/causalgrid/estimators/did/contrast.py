"""What each method hands to inference."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pandas as pd

from causalgrid.arrays import Floats
from causalgrid.estimators.did.sample import Sample

# The event study reaches this many periods to each side. The headline has all the periods.
MOST_AGES = 20
NO_CONTROLS = "treated with no control to compare with"


@dataclass(frozen=True)
class Contrast:
    """An estimate that is the sum of `(own - of_controls) * outcome`, over (period, cell)."""

    effect: float
    shares: Floats  # of the observations whose mean effect it is
    own: Floats  # those, less the weights on the same cells' baselines
    of_controls: Floats
    scores: Floats  # (cell,): each one's part in the error, with effects about their overall mean
    conventional: Floats | None = None  # the scores of the method's authors, where they differ


@dataclass(frozen=True)
class Fitted:
    sample: Sample  # its `dropped` includes what the method cannot use
    headline: Contrast
    events: Callable[[], Iterator[tuple[int, Contrast]]]  # by periods since the onset
    residuals: Floats | None = None  # of the untreated observations, if the method has any
    paths: pd.DataFrame | None = None
    donors: pd.Series | None = None
