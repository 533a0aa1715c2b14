"""An analysis's keys, as the estimators take them."""

from causalgrid.config.analyses import Ave
from causalgrid.config.learners import Spline
from causalgrid.estimators.ave.nonlinear.trial import cell_learner
from causalgrid.estimators.learners.learner import LINEAR, Learner
from causalgrid.inference.resampling import Resampling


def stand_in(analysis: Ave, curved: bool) -> Learner:
    """The spline stands in for trees, whose refits on many panels would take days."""
    spec = analysis.learner if isinstance(analysis.learner, Spline) else "spline"
    return cell_learner(spec) if curved else LINEAR


def resampling_of(analysis: Ave) -> Resampling:
    options = {"permutations", "seed", "alternative", "period_block", "cell_block"}
    return Resampling(**analysis.model_dump(include=options))
