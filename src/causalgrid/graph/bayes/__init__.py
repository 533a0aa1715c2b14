"""A whole graph as one Bayesian model."""

from importlib.util import find_spec

from causalgrid.errors import CausalgridError


def check_sampler() -> None:
    if not find_spec("numpyro"):
        raise CausalgridError(
            'A Bayesian fit needs NumPyro. In the checkout: pip install ".[bayes]"'
        )
