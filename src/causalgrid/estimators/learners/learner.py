"""The one record of a learner, whether it is fitted in each cell or on rows."""

from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from causalgrid.config.learners import LearnerSpec, Linear, NamedLearner, Spline
from causalgrid.config.load import described
from causalgrid.errors import CausalgridError, located
from causalgrid.estimators.learners.cell_regressor import Regressor
from causalgrid.estimators.learners.cell_trees import Trees


@dataclass(frozen=True)
class Learner:
    name: str
    # In a cell, this fits what the line and the pooled nonlinear terms leave.
    own: Spline | Trees | Regressor | None
    knots: int | None = None
    classifier: Any = None  # the user's, for a propensity score

    @property
    def model(self) -> Any:
        """The user's scikit-learn model, if it is one."""
        return self.own.model if isinstance(self.own, Regressor) else None

    @property
    def is_line(self) -> bool:
        return self.own is None

    @property
    def is_linear_smoother(self) -> bool:
        """Linear in the outcome, so that its permutation draws need no refits."""
        return self.own is None or isinstance(self.own, Spline) or self.own.is_linear

    @property
    def is_for_rows_only(self) -> bool:
        if self.model is None:
            return False
        from sklearn.base import BaseEstimator, is_classifier

        classifies = isinstance(self.model, BaseEstimator) and is_classifier(self.model)
        return classifies or self.classifier is not None


LINEAR = Learner("linear", None)


def learner_of(given: Any) -> Learner:
    """From a name, a dict of a name and parameters, a scikit-learn model, or a pair of a regressor
    and a classifier.
    """
    if isinstance(given, str) and given == LINEAR.name:  # which saves building a validator
        return LINEAR
    if isinstance(given, str | dict | NamedLearner):
        try:
            spec = TypeAdapter(LearnerSpec).validate_python(given)
        except ValidationError as error:
            with located("learner"):
                raise CausalgridError(described(error)) from None
        if isinstance(spec, Linear):
            return LINEAR
        return Learner(spec.name, spec if isinstance(spec, Spline) else Trees(spec), spec.knots)
    model, *others = given if isinstance(given, tuple) and given else (given,)
    if len(others) > 1 or not all(map(_is_model, (model, *others))):
        raise CausalgridError(
            f"The learner {given!r} is neither a name nor a scikit-learn model. Give such as "
            "'lightgbm' or Ridge(), with its parentheses."
        )
    return Learner(type(model).__name__, Regressor(model), classifier=next(iter(others), None))


def _is_model(given: Any) -> bool:
    methods = "fit", "predict", "get_params"
    return not isinstance(given, type) and all(hasattr(given, name) for name in methods)
