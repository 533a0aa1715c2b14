"""The kinds of variable that describe land: its terrain, and changes in its cover."""

from typing import Literal, Self

from pydantic import ConfigDict, Field, PositiveFloat, model_validator

from causalgrid.config.base import OneOrMany
from causalgrid.config.rasters import MaskedRaster


class Terrain(MaskedRaster):
    """[Slope or ruggedness](land.md#terrain), from a raster of elevations."""

    kind: Literal["terrain"]
    measure: Literal["slope", "ruggedness"]
    """Horn's slope in degrees, or Riley's terrain ruggedness index in metres."""
    statistic: Literal["mean", "min", "max"] = "mean"
    """Over the pixels of a cell."""
    z_factor: PositiveFloat = 1
    """The metres in a unit of elevation: 0.3048 for feet."""


class Transition(MaskedRaster):
    """[Land that changes class](land.md#changes-in-land-cover) from one dated map to the next."""

    model_config = ConfigDict(serialize_by_alias=True)

    kind: Literal["transition"]
    source: OneOrMany[float] = Field([], alias="from")
    """The classes in the earlier map. By default, all that are not in `to`."""
    to: OneOrMany[float] = []
    """The classes in the later map. By default, all that are not in `from`."""
    value: Literal["area", "share"] = "area"
    """The km2 that change, or their share of the area of `from` at the start of the period."""

    def areas(self) -> list[str]:
        """As for an `event_raster`. Land can come back, so what stands does not tell what went."""
        return ["at_risk", "lost"]

    @model_validator(mode="after")
    def _a_change(self) -> Self:
        if not (self.source or self.to):
            raise ValueError("give the classes 'from', 'to' or both.")
        if both := set(self.source) & set(self.to):
            raise ValueError(f"the class {min(both):g} is in both 'from' and 'to'. Remove one.")
        return self
