"""What a study's graph says of each analysis: what it needs, what it must not have, and why."""

from dataclasses import dataclass, field
from typing import Any

from causalgrid.config.question import Question
from causalgrid.config.study import Study
from causalgrid.errors import CausalgridError, listing, located
from causalgrid.graph import criteria
from causalgrid.graph.dag import Dag


def with_the_graph(study: Study) -> tuple[Study, dict[str, dict[str, Any]]]:
    """The study with what the graph adds to its analyses, and the graph's account of each."""
    assert study.dag
    spec, analyses, accounts = study.dag, {}, {}
    with located("dag"):
        dag = Dag.read(spec.path) if spec.path else Dag.parse(spec.text or "")
        if study.table and (spec.constant_in_time or spec.constant_in_space):
            raise CausalgridError("a plain table has no periods, so nothing is constant in it.")
        # What causes a constant is constant too.
        in_time, in_space = (
            dag.names(dag.arrows.ancestors(dag.bits(nodes)))
            for nodes in (spec.constant_in_time, spec.constant_in_space)
        )
    for name, analysis in study.analyses.items():
        if not analysis.follows_the_dag:
            analyses[name] = analysis
            continue
        with located(f"analyses.{name}"):
            cells, periods = map(analysis.absorbs, study.axis_names())
            constants = in_time if cells else (), in_space if periods else ()
            reasoning = _Reasoning(dag, analysis, *constants)
            analyses[name] = reasoning.completed()
            accounts[name] = reasoning.account(analyses[name])
    return study.model_copy(update={"analyses": analyses}), accounts


@dataclass
class _Reasoning:
    dag: Dag
    analysis: Question
    in_time: tuple[str, ...]
    in_space: tuple[str, ...]
    steps: list[str] = field(default_factory=list)
    warning: str = ""

    def __post_init__(self) -> None:
        dag, analysis = self.dag, self.analysis
        self.x, self.y = analysis.variables()[0], analysis.outcome
        self.removed = {*self.in_time, *self.in_space}
        dag.bits(analysis.variables())
        for name in dag.latent & set(analysis.variables()):
            raise CausalgridError(
                f"{name!r} is latent in the dag. Use it, or mark it so; not both."
            )
        for name in self.removed & {self.x, self.y}:
            raise CausalgridError(
                f"in the dag, {name!r} is constant or causes a constant, so the design removes it."
            )
        if self.in_time:
            self.steps.append(f"Comparing each cell with itself removes {listing(self.in_time)}.")
        if self.in_space:
            but = "; the rung lscm does not" if analysis.fits_each_cell else ""
            self.steps.append(
                f"Taking out what each period shares removes {listing(self.in_space)}{but}."
            )

    def completed(self) -> Question:
        update = {
            "adjustment": self._adjustment,
            "instruments": self._instruments,
            "mediators": self._mediators,
            "model": self._model,
        }[self.analysis.identified_by]()
        return self.analysis.model_copy(update={key: v for key, v in update.items() if v})

    def account(self, analysis: Question) -> dict[str, Any]:
        adjusted = [*analysis.adjusted_for(), *self.removed]
        return {
            "text": self.dag.marked(self.x, self.y, adjusted).to_dagitty(),
            "reasoning": self.steps,
            "warning": self.warning,
            "removed": sorted(self.removed),
            "observed": list(self._rest().observed),
        }

    def _rest(self) -> Dag:
        return self.dag.without(self.removed)

    def _model(self) -> dict[str, list[str]]:
        found = self._rest().identify(self.x, self.y)
        self.steps.append(f"By do-calculus alone, {found}")
        if not found.identified:
            self.steps.append("Linear equations, as this model has, may still identify it.")
        return {}

    def _adjustment(self) -> dict[str, list[str]]:
        dag, x, y, named = self.dag, self.x, self.y, self.analysis.adjusted_for()
        self._refuse_consequences(named)
        given = {*named, *self.removed}
        if (needed := self._least(self.removed)) is None:
            path = dag.open_path(x, y, self._all_that_helps())
            raise CausalgridError(
                f"the effect of {x} on {y} is not identified by adjustment: the path {path} stays "
                f"open. {self._alternatives()}"
            )
        if dag.open_path(x, y, given) and (path := dag.open_path(x, y, given | needed)):
            opens = [n for n in named if not dag.open_path(x, y, (given | needed) - {n})] or named
            raise CausalgridError(
                f"the covariate {opens[0]!r} is a collider, or follows from one: adjusting for it "
                f"opens the path {path}. Remove it."
            )
        added = sorted(self._least(given) or ())
        if path := dag.open_path(x, y, self.removed):
            self.steps.append(f"Unadjusted, the path {path} would confound the effect.")
        if added:
            self.steps.append(f"The graph therefore adds {listing(added)} to the covariates.")
        every = [*named, *added]
        closes = f"With {listing(every)} adjusted for, no" if every else "No"
        self.steps.append(f"{closes} path from {x} to {y} is open but the causal ones.")
        ends, whole = (dag.bits(x), dag.bits(y)), dag.bits({*every, *self.removed})
        for name in (name for name in named if name not in self.removed):
            if criteria.is_instrument(dag.arrows, bit := dag.bits(name), *ends, whole & ~bit):
                self.warning = (
                    f"The covariate {name} is an instrument: it removes no confounding, and "
                    "amplifies the bias from any that the graph misses. Leave it out."
                )
        return {"covariates": [*self.analysis.covariates, *added]}

    def _least(self, given: set[str]) -> set[str] | None:
        """The minimal set that lies nearest the outcome, which is the most precise of them."""
        x, y, seen = (self.dag.bits(nodes) for nodes in (self.x, self.y, self.dag.observed))
        sets = criteria.adjustments(self.dag.arrows, x, y, seen, given=self.dag.bits(given))
        found = next(sets.minimal(), None)
        return None if found is None else set(self.dag.names(found))

    def _all_that_helps(self) -> set[str]:
        dag, ends = self.dag, self.dag.bits([self.x, self.y])
        forbidden = criteria.back_door(dag.arrows, dag.bits(self.x), dag.bits(self.y))[1]
        usable = dag.arrows.ancestors(ends) & dag.bits(dag.observed) & ~forbidden
        return {*dag.names(usable), *self.removed}

    def _refuse_consequences(self, covariates: list[str]) -> None:
        dag, x, y = self.dag, self.dag.bits(self.x), self.dag.bits(self.y)
        mediators = dag.arrows.on_causal_paths(x, y)
        for name in covariates:
            if (bit := dag.bits(name)) & mediators:
                fault = f"a mediator: it carries part of the effect of {self.x} on {self.y}"
            elif bit & dag.arrows.descendants(y):
                fault = f"a collider, or follows from one: {self.y} causes it"
            elif bit & criteria.back_door(dag.arrows, x, y)[1]:
                fault = "a consequence of a mediator, so it takes away part of the effect"
            else:
                continue
            raise CausalgridError(f"the covariate {name!r} is {fault}. Remove it.")

    def _alternatives(self) -> str:
        dag, question = self.dag, (self.x, self.y, self.removed)
        if instruments := dag.instruments(*question):
            return f"Use 'kind: iv': the graph makes {listing(instruments)} an instrument."
        if doors := criteria.largest_front_door(dag.arrows, *self._bits(dag.observed)):
            mediators = listing(dag.names(doors & dag.arrows.descendants(dag.bits(self.x))))
            return f"Use 'kind: front_door', through {mediators}."
        if not self.analysis.compares_within_cells:
            return "Measure a node on it; or, if one is constant in time, use 'kind: ave'."
        return "Measure a node on it; or, if one is constant in time or in space, say so."

    def _bits(self, nodes: Any, covariates: Any = ()) -> tuple[int, int, int, int]:
        bits = self.dag.bits
        return bits(self.x), bits(self.y), bits(nodes), bits({*covariates, *self.removed})

    def _instruments(self) -> dict[str, list[str]]:
        analysis: Any = self.analysis
        dag, given = self.dag, {*analysis.adjusted_for(), *self.removed}
        self._refuse_consequences(analysis.adjusted_for())
        found = {str(one): one.given for one in dag.instruments(self.x, self.y, given)}
        chosen = analysis.instruments
        if not chosen:
            if not found:
                raise CausalgridError(f"the graph has no instrument for {self.x} on {self.y}.")
            fewest = min(found.values(), key=len)
            chosen = [name for name, needs in found.items() if needs == fewest]
        added = sorted({n for name in chosen for n in found.get(name, ())} - set(chosen))
        for name in chosen:
            x, y, z, adjusted = self._bits(name, [*given, *added])
            if not criteria.is_instrument(dag.arrows, z, x, y, adjusted):
                path = criteria.back_door(dag.arrows, x, y)[0].open_path(z, y, adjusted)
                why = (
                    f"the path {dag.spelled(path)} is open"
                    if path
                    else f"it does not move {self.x}"
                )
                raise CausalgridError(f"in the dag, {name!r} is no instrument: {why}.")
        every = [*analysis.covariates, *added]
        self.steps.append(
            f"{f'Given {listing(every)}, every' if every else 'Every'} open path from "
            f"{listing(chosen)} to {self.y} runs through {self.x}, as an instrument's must."
        )
        return {"instruments": chosen, "covariates": every}

    def _mediators(self) -> dict[str, list[str]]:
        analysis: Any = self.analysis
        dag, covariates = self.dag, analysis.covariates
        self._refuse_consequences(covariates)
        x, y, among, given = self._bits(analysis.mediators or dag.observed, covariates)
        found = next(criteria.front_doors(dag.arrows, x, y, among, given), None)
        if (
            analysis.mediators
            and criteria.largest_front_door(dag.arrows, x, y, among, given) != among
        ):
            found = None
        if not found:
            which = listing(analysis.mediators) or "no set of mediators"
            verb = "is not" if analysis.mediators else "is"
            raise CausalgridError(
                f"in the dag, {which} {verb} a front door: it must "
                f"carry the whole effect, and share no open path with {self.x} or with {self.y} "
                "but those through the treatment."
            )
        chosen = analysis.mediators or list(dag.names(found))
        self.steps.append(
            f"The whole effect passes through {listing(chosen)}, which {self.x} moves without "
            f"confounding; adjusting for {self.x} then closes the back door from there to {self.y}."
        )
        return {"mediators": chosen}
