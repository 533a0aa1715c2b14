"""The variable `history`, and which variables are known before their period."""

from collections.abc import Mapping
from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from causalgrid.config.base import Section
from causalgrid.config.derived import Derived, Lag
from causalgrid.config.variables import EventRaster, Events


class History(Derived):
    """Nearness to recent events: exp(-d / `km`), or 0 if there were none.

    d is the distance to the nearest cell in which `of` was above 0, before this period.
    """

    kind: Literal["history"]
    periods: PositiveInt = 1
    """How many earlier periods count. This one never does."""
    km: PositiveFloat
    """The distance at which nearness has fallen to 37%."""


def of_its_own_period(name: str, variables: Mapping[str, Section], roles: list[str]) -> str:
    """The variable behind `name` that is measured during the period, if the config tells of one."""
    variable = variables.get(name)
    if name in roles or isinstance(variable, Events | EventRaster):
        return name
    if isinstance(variable, Lag | History):
        return ""
    sources: list[str] = getattr(variable, "required_variables", list)()
    return next(filter(None, (of_its_own_period(one, variables, roles) for one in sources)), "")
