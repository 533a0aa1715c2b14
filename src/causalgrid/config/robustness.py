"""The checks that build the panel anew, and the variants of the study that they call for."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, TypeAdapter

from causalgrid.config.base import OneOrMany, Section
from causalgrid.config.frame import GridSpec, Step, Time, step_days


class LocationError(Section):
    km: PositiveFloat | None = None
    """How far off an event may be, where no code of UCDP or ACLED says so."""
    draws: Annotated[int, Field(ge=1, le=100)] = 5
    """How many times the events are moved."""


def _on_or_off(given: Any) -> Any:
    if isinstance(given, str | bool):
        return {} if TypeAdapter(bool).validate_python(given) else None
    return given


class Variant(Section):
    """The study with one choice changed."""

    kind: Literal["cells", "step", "places"]
    label: str
    grid: GridSpec
    time: Time
    moving: LocationError | None = None
    area: float = 1  # of a cell, against the study's own
    length: float = 1  # of a period, likewise


class Robustness(Section):
    """These checks run only when asked for. Each variant is one job, shared by all analyses of the
    kind `ave`, and reads again only what it changes. One that cannot be built makes its check
    warn. Your own `areas` have no sizes or origins, and a ready panel has none of these.
    """

    cell_sizes: OneOrMany[PositiveFloat] = []
    """Other sizes of cell, in the unit of the grid's own."""
    origins: Annotated[int, Field(ge=0, le=9)] = 0
    """How many shifted copies of the grid to try, evenly spaced along a cell's diagonal."""
    steps: OneOrMany[Step] = []
    """Other time steps. One is skipped where a lag would then be another length of time."""
    location_error: Annotated[
        LocationError | None,
        BeforeValidator(_on_or_off, json_schema_input_type=bool | LocationError | None),
    ] = None
    """Move each event at random within its precision. `true` uses the codes of UCDP and ACLED."""

    def variants(self, grid: GridSpec, time: Time) -> dict[str, Variant]:
        """By a name that is fit for a file."""
        key = "cell_size_km" if grid.cell_size_km else "cell_size_degrees"
        own, found = getattr(grid, key), {}

        def add(name: str, kind: Any, label: str, **changes: Any) -> None:
            found[name] = Variant(kind=kind, label=label, **{"grid": grid, "time": time} | changes)

        for size in (size for size in self.cell_sizes if size != own):
            other, unit = grid.model_copy(update={key: size}), key.rpartition("_")[2]
            label = f"cells of {size:g} {unit}"
            add(f"size-{size:g}", "cells", label, grid=other, area=(size / own) ** 2)
        for number in range(1, self.origins + 1):
            share = f"{number}/{self.origins + 1}"
            other = grid.model_copy(
                update={"shift": (grid.shift + number / (self.origins + 1)) % 1}
            )
            label = f"the grid shifted by {share} of a cell"
            add(f"shift-{share.replace('/', '-')}", "cells", label, grid=other)
        for step in (step for step in self.steps if step_days(step) != step_days(time.step)):
            length, slower = step_days(step) / step_days(time.step), {"step": step}
            label = f"a step of 1 {step}" if step.strip().isalpha() else f"a step of {step}"
            name = f"step-{step_days(step):g}"
            add(name, "step", label, time=Time(**time.model_dump() | slower), length=length)
        if self.location_error:
            add("moved", "places", "events moved", moving=self.location_error)
        return found
