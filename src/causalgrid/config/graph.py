"""A study's causal graph."""

import re
from typing import Any, Self

from pydantic import model_validator

from causalgrid.config.base import Location, OneOrMany, Section, Source, Text


class Graph(Section):
    """See [Graphs](graphs.md#in-a-study) for what it adds to the analyses, and what it refuses."""

    text: Text | None = None
    """The graph, in dagitty's text."""
    path: Location | None = None
    """Or a file that holds that text."""
    constant_in_time: OneOrMany[Text] = []
    """Nodes that differ between cells, but not between periods. They need not be observed."""
    constant_in_space: OneOrMany[Text] = []
    """Nodes that differ between periods, but not between cells. They need not be observed."""

    @model_validator(mode="before")
    @classmethod
    def _text_or_path_alone(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"text" if re.search(r"->|<-|\{", given) else "path": given}
        return given

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.text) == bool(self.path):
            raise ValueError("give either 'text' or 'path'.")
        return self

    def sources(self) -> list[Source]:
        return [Source(path=[self.path])] if self.path else []
