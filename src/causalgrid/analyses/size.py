"""An effect beside the outcome's usual level: large, small, or more than the study can tell."""

from dataclasses import dataclass
from math import inf, isfinite, log
from typing import TYPE_CHECKING

from causalgrid.results import Check, Estimate, format_percent

if TYPE_CHECKING:
    import xarray as xr

    from causalgrid.config.question import Question

MOST_VALUES = 2**20
# An interval is of a precise zero within the first share of the outcome's usual level and of its
# usual change. It cannot tell past the second share of the level, or past the whole change.
SMALL, LARGE = 0.1, 0.5
CENTRED = 0.05  # standard deviations
SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Scale:
    """On a panel, changes are within cells."""

    level: float | None  # the outcome's mean, unless it has both signs
    change: float  # its standard deviation
    span: float  # its whole range
    dose: float  # the treatment's usual change: 1 if it is 0 or 1, and else its s.d.
    offset: float = 0.0  # the size of its mean, if it has both signs and is not centred


def scale_of(panel: "xr.Dataset", analysis: "Question", is_binary: bool) -> Scale | None:
    """None where the treatment is a product or a category, and so has no usual change."""
    from causalgrid.parallel.streaming import thinned  # here, so that a summary loads quickly

    names = [analysis.outcome, *([] if is_binary else analysis.treatments[:1])]
    if any(name not in panel.data_vars or "labels" in panel[name].attrs for name in names):
        return None
    cells = thinned(panel.sizes["cell"], panel.sizes.get("time", 1), MOST_VALUES)
    outcome, *treatment = (
        panel[name].variable.isel(cell=cells).astype(float).load() for name in names
    )

    def change(values: "xr.Variable") -> float:
        within = float((values - values.mean("time")).std()) if "time" in values.dims else 0
        return within or float(values.std())

    low, high = float(outcome.min()), float(outcome.max())
    if not low < high:
        return None
    level = float(outcome.mean()) if low >= 0 else None
    spread, mean = change(outcome), abs(float(outcome.mean()))
    offset = mean if level is None and mean > CENTRED * spread else 0.0
    return Scale(level, spread, high - low, change(treatment[0]) if treatment else 1.0, offset)


@dataclass(frozen=True)
class Size:
    """Of a headline."""

    headline: Estimate
    scale: Scale | None
    is_in_logs: bool
    outcome: str

    @property
    def is_significant(self) -> bool:
        return self.headline.p_value is not None and self.headline.p_value <= SIGNIFICANT

    @property
    def reach(self) -> float:
        """The interval's far end, for a usual change in the treatment. An open end is left out."""
        ends = [abs(end) for end in self.headline.ci or () if isfinite(end)]
        reach = max(ends, default=float("nan"))
        if len(ends) == 1:  # it is as far again on the other side
            reach = abs(self.headline.effect) + min(
                abs(e - self.headline.effect) for e in self.headline.ci or ()
            )
        return reach * (self.scale.dose if self.scale else 1)

    @property
    def is_precise(self) -> bool:
        if not self.scale:
            return False
        usual = min(self.scale.change, self.scale.level or self.scale.offset or inf)
        return self.reach <= (log(1 + SMALL) if self.is_in_logs else SMALL * usual)

    @property
    def cannot_tell(self) -> bool:
        if not self.scale or self.is_significant:
            return False
        if self.is_in_logs:
            return self.reach > log(1 + LARGE)
        return self.reach > min(self.scale.change, LARGE * (self.scale.level or inf))

    def verdict(self) -> str:
        if self.headline.p_value is None:
            return "There is no honest test of it."
        if self.is_significant:
            verdict = "This is significant at the 5% level."
            if self.scale and not self.is_in_logs:
                size = self._share(abs(self.headline.effect) * self.scale.dose)
                verdict += f" {self._for_the_dose('it')} is {size}."
            return verdict
        if not (self.scale and self.headline.ci):
            return (
                "This is not significant at the 5% level: the data fit any effect in the interval."
            )
        if self.is_in_logs:
            low, high = (format_percent(end * self.scale.dose) for end in self.headline.ci)
            fits = f"{self._for_the_dose('the change')} may be anything from {low} to {high}"
        elif self.is_precise:
            fits = f"{self._for_the_dose('any effect')} is under {self._share(self.reach)}"
        else:
            up_to = self._share(self.reach)
            fits = f"{self._for_the_dose('the effect')} may be 0, or as large as {up_to}"
        if self.is_precise:
            return f"This is a precise zero, and not only a lack of evidence. {fits}."
        if self.cannot_tell:
            return f"The study cannot tell: this is no evidence of no effect. {fits}."
        return f"This is not significant at the 5% level. {fits}."

    def check(self) -> dict[str, Check]:
        """Only for a study that cannot tell."""
        if not (self.scale and self.cannot_tell):
            return {}
        is_void = not self.is_in_logs and self.reach > self.scale.span
        message = (
            f"The interval is wider than the whole range of {self.outcome}, so it says nothing."
            if is_void
            else "The interval is too wide to tell a large effect from none."
        )
        return {"precision": Check("fail" if is_void else "warn", message)}

    def _for_the_dose(self, subject: str) -> str:
        assert self.scale
        if self.scale.dose == 1:
            return subject.capitalize()
        return f"For a usual change in the treatment ({self.scale.dose:.3g}), {subject}"

    def _share(self, size: float) -> str:
        assert self.scale
        of_change = f"{size / self.scale.change:.2g} of its standard deviations"
        if not (level := self.scale.level):
            return f"{size / self.scale.change:.2g} standard deviations of {self.outcome}"
        share = f"{size / level:,.0%}" if size > level / 10 else f"{100 * size / level:.2g}%"
        return f"{share} of the mean {self.outcome} ({level:.3g}), or {of_change}"
