"""The kinds of analysis. A model's `kind` names its module in `causalgrid.analyses`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, Union, get_args

from pydantic import (
    Discriminator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    model_validator,
)

from causalgrid.config.base import OneOrMany, Text
from causalgrid.config.border import Border
from causalgrid.config.did import Did
from causalgrid.config.intervention import Intervention
from causalgrid.config.learners import LearnerSpec, LightGbm, Linear, RandomForest
from causalgrid.config.question import Matchable, Question, fault_in_family
from causalgrid.config.regression import Regression
from causalgrid.config.terms import variables_in, with_period_slopes


class Ave(Matchable):
    fits_each_cell = True

    kind: Literal["ave"] = "ave"
    """The default kind: the average causal effect, with the whole ladder."""
    placebos: OneOrMany[Text] = []
    """Outcomes that the treatment cannot affect. An effect on one of them fails a check."""
    lag: NonNegativeInt | list[int] = 0
    """Periods by which the treatment comes earlier. [A list's](reach.md) effect is its sum."""
    spillover_km: PositiveFloat | None = None
    """Cells within this distance [act too](reach.md#spillovers); the effect is of treating all."""
    family: Literal["auto", "gaussian", "poisson"] = "auto"
    """For [counts](reach.md#counts). `auto` is gaussian, but for [rates](forest.md#rates)."""
    at_risk: Text | None = None
    """What stands as each period starts, for an outcome that is [lost from it](forest.md#rates)."""
    exposure: Text | None = None
    """For `poisson`, what the outcome is proportional to, such as population."""
    learner: LearnerSpec = Linear()
    """The regression that is fitted in each cell: a name, or a `name` and its parameters."""
    compare_learners: bool | None = None
    """Whether to cross-validate all the learners. By default, if `learner` is not linear."""
    contrast: tuple[float, float] | None = None
    """A curve's effect is its slope between two doses: by default the 10th and 90th percentiles."""
    jobs: Annotated[int, Field(ge=1, le=1000)] | None = None
    """The jobs over which a learner's trees are shared. By default, this follows from the size."""
    weights: Text | None = None
    """A variable, such as `area_km2`, whose mean weights `lscm` and every stage of `guarded`."""
    strategy: Literal["auto", "static", "feedback", "adoption"] = "auto"
    """How `guarded` is [fitted](methods.md#the-guard). By default the panel decides."""
    fixed_effects: OneOrMany[Text] = []
    """For `guarded`, beyond cell and period: `province^time`, `"cell[time]"` or `"time[x]"`."""
    cluster: Annotated[OneOrMany[Text], Field(max_length=2)] = []
    """One or two of `cell`, `time`, a grouping or `a^b`. It can only widen `guarded`."""
    by: Text | None = None
    """A variable with at most 200 values that groups the cells: each is also fitted alone."""
    alternative: Literal["two-sided", "greater", "less"] = "two-sided"
    """The side of the tests. A one-sided test has an interval with one open end."""
    period_block: PositiveInt = 1
    """In the test of `lscm`, this many consecutive periods move together."""
    cell_block: PositiveInt | None = None
    """In `naive`, `adjusted` and `across_cells`, this many neighbouring cells move together."""
    constant_over: Literal["time", "space"] = "time"
    """`space` adds the rung `across_cells`, for a hidden confounder that is the same everywhere."""
    conley_km: PositiveFloat | None = None
    """The reach of Conley's errors. By default a tenth of the diagonal, and at most 20 cells."""
    calibration: Annotated[int, Field(ge=0, le=10_000)] | None = None
    """Panels to simulate on this design, or 0. By default 200, falling to 20 for large panels."""
    permutations: Annotated[int, Field(ge=39, le=100_000)] = 999
    """Draws for each permutation test. With fewer than 39, no p-value could reach 0.05."""

    def required_variables(self) -> list[str]:
        return [
            *super().required_variables(),
            *self.placebos,
            *filter(None, [self.weights, self.exposure, self.at_risk]),
        ]

    def groupings(self) -> list[str]:
        stated = variables_in([*self.fixed_effects, *self.cluster])
        return [*filter(None, [self.by]), *stated, *super().groupings()]

    def for_matched_traits(self, names: list[str]) -> dict[str, list[str]]:
        return {"fixed_effects": with_period_slopes(self.fixed_effects, names)}

    def fault_in_study(self, has_periods: bool, has_dag: bool) -> str:
        if has_periods:
            return ""
        return "a 'table' has no periods. Give it as a 'panel', or set another 'kind'."

    @property
    def trees(self) -> RandomForest | LightGbm | None:
        return self.learner if isinstance(self.learner, RandomForest | LightGbm) else None

    @model_validator(mode="after")
    def _sound_options(self) -> Self:
        self.groupings()
        if isinstance(self.lag, list) and (not self.lags or len({*self.lag}) < len(self.lag)):
            raise ValueError("'lag' lists different delays, of which one is 0 or more.")
        if fault := fault_in_family(self.family, self.exposure, self.at_risk):
            raise ValueError(fault)
        is_plain = len(self.lags) == 1 and not (self.spillover_km or self.at_risk)
        is_plain &= self.family != "poisson"
        if not is_plain and (
            self.learner.name != "linear" or self.compare_learners or self.constant_over != "time"
        ):
            raise ValueError(
                "a list of lags, 'spillover_km', 'at_risk' and 'family: poisson' are for the "
                "linear learner. Leave out 'learner', 'compare_learners' and 'constant_over'."
            )
        if self.contrast and self.contrast[0] >= self.contrast[1]:
            raise ValueError("'contrast' is [low, high], and low must be the lower.")
        return self


class OnRows(Question):
    cluster: Text | None = None
    """A variable within whose groups the rows may depend on each other."""

    def groupings(self) -> list[str]:
        return [self.cluster] if self.cluster else []


class Iv(OnRows):
    kind: Literal["iv"]
    """Two-stage least squares."""
    instruments: OneOrMany[Text] = []
    """They move the treatment, and reach the outcome only through it. By default, the `dag`'s."""

    @property
    def identified_by(self) -> Literal["instruments"]:
        return "instruments"

    def variables(self) -> list[str]:
        return [*super().variables(), *self.instruments]

    def fault_in_study(self, has_periods: bool, has_dag: bool) -> str:
        return "" if self.instruments or has_dag else "name its 'instruments', or give a 'dag'."


class FrontDoor(OnRows):
    kind: Literal["front_door"]
    """The effect through mediators."""
    mediators: OneOrMany[Text] = []
    """They carry the whole effect, and share no hidden cause. By default, the `dag`'s."""

    @property
    def identified_by(self) -> Literal["mediators"]:
        return "mediators"

    def variables(self) -> list[str]:
        return [*super().variables(), *self.mediators]

    def fault_in_study(self, has_periods: bool, has_dag: bool) -> str:
        return "" if self.mediators or has_dag else "name its 'mediators', or give a 'dag'."


class Bayes(OnRows):
    kind: Literal["bayes"]
    """The whole `dag` as one Bayesian model."""
    priors: dict[Text, tuple[float, PositiveFloat] | PositiveFloat] = {}
    """`"A -> B": [mean, sd]` for a slope, `B: sd` for noise, `U: [mean, sd]` for a correlation."""
    draws: Annotated[int, Field(ge=100, le=100_000)] | None = None
    """For each of four chains. By default 4,000, or 500 where each passes over the rows."""

    @property
    def identified_by(self) -> Literal["model"]:
        return "model"

    def fault_in_study(self, has_periods: bool, has_dag: bool) -> str:
        if has_dag and not self.covariates:
            return ""
        return "the kind bayes takes its whole model from a 'dag', and no 'covariates'."


class Adjusting(OnRows):
    compares_within_cells = False

    learner: Literal["linear", "random_forest", "lightgbm"] = "linear"
    """Of the outcome, and of the propensity score."""
    folds: Annotated[int, Field(ge=2, le=20)] = 5
    """For cross-fitting. Where rows have places, they are made of blocks of the map."""
    target: Literal["all", "treated"] = "all"
    """The rows whose average effect it is."""


class Ate(Adjusting):
    kind: Literal["ate"]
    """The average effect, if the covariates hold every confounder. All methods are compared."""
    method: Literal["difference", "regression", "ipw", "matching", "aipw", "dml"] | None = None
    """The headline. By default aipw, or dml for a treatment that is not 0 or 1."""


class Cate(Adjusting):
    kind: Literal["cate"]
    """How the effect differs between rows."""
    method: Literal["s", "t", "x", "dr"] = "dr"
    """The meta-learner."""
    learner: Literal["linear", "random_forest", "lightgbm"] = "lightgbm"
    """Of the outcome, the propensity score, and the effect."""
    by: Text | None = None
    """A variable whose groups each get their effect. By default, the fifths of the predictions."""

    @property
    def maps_cells(self) -> bool:
        return True

    def groupings(self) -> list[str]:
        return [*super().groupings(), *filter(None, [self.by])]


def _kind(given: Any) -> str:
    kind = (given.get("kind") if isinstance(given, dict) else getattr(given, "kind", None)) or "ave"
    return f"<{kind}>"


MODELS: dict[str, type[Question]] = {
    get_args(model.model_fields["kind"].annotation)[0]: model
    for model in (Ave, Regression, Did, Border, Intervention, Ate, Cate, Iv, FrontDoor, Bayes)
}

if TYPE_CHECKING:
    AnyAnalysis = Question
else:
    _TAGGED = tuple(Annotated[model, Tag(f"<{kind}>")] for kind, model in MODELS.items())
    AnyAnalysis = Annotated[Union[_TAGGED], Discriminator(_kind)]  # noqa: UP007


def parse_analysis(keys: dict[str, Any]) -> Question:
    """From the keys of a model that has been dumped."""
    return MODELS[keys["kind"]].model_validate(keys)
