"""The regressions that can be fitted in each cell, with their parameters."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from causalgrid.config.base import Section
from causalgrid.errors import suggestion

LearnerName = Literal["linear", "spline", "random_forest", "lightgbm"]
NAMES: tuple[str, ...] = get_args(LearnerName)

Trees = Annotated[int, Field(ge=1, le=10_000)]
Depth = Annotated[int, Field(ge=1, le=30)]


class Linear(Section):
    name: Literal["linear"] = "linear"


class Curved(Section):
    knots: Annotated[int, Field(ge=3, le=20)] | None = None
    """Of the spline that all cells share. By default 3 to 14, and more under the guard."""


class Spline(Curved):
    name: Literal["spline"] = "spline"
    penalty: PositiveFloat = 100
    """A cell's own spline is shrunk to the shared one as if by this many further periods."""


class RandomForest(Curved):
    name: Literal["random_forest"] = "random_forest"
    n_estimators: Trees = 10
    """Trees in each cell. Few are needed, since the curve is a mean over cells."""
    max_depth: Depth = 5
    """The most splits from a tree's root to a leaf."""
    min_samples_leaf: PositiveInt | None = None
    """The fewest periods in a leaf. By default the root of the cell's periods."""


class LightGbm(Curved):
    name: Literal["lightgbm"] = "lightgbm"
    n_estimators: Trees = 10
    """Rounds of boosting in each cell."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.15
    """The share of each round's tree that is added."""
    num_leaves: Annotated[int, Field(ge=2, le=1024)] = 4
    """The most leaves in a tree."""
    max_depth: Depth | None = None
    """The most splits from a tree's root to a leaf."""
    min_child_samples: PositiveInt | None = None
    """The fewest periods in a leaf. By default the root of the cell's periods."""
    reg_lambda: NonNegativeFloat = 0
    """A leaf is shrunk as if by this many further periods."""


NamedLearner = Linear | Spline | RandomForest | LightGbm


def _named(given: Any) -> Any:
    given = {"name": given} if isinstance(given, str) else given
    if isinstance(given, dict) and "name" not in given:
        raise ValueError("needs a 'name', as in {name: lightgbm, n_estimators: 20}.")
    if isinstance(given, dict) and given["name"] not in NAMES:
        hint = suggestion(given["name"], NAMES)
        raise ValueError(f"there is no learner {given['name']!r}. {hint}")
    return given


LearnerSpec = Annotated[
    NamedLearner,
    Field(discriminator="name"),
    BeforeValidator(_named, json_schema_input_type=LearnerName | NamedLearner),
]
