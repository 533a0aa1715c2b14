"""Who was matched with whom, and how alike they are."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from causalgrid.errors import joined


class Role(IntEnum):
    MATCHED = 0
    UNMATCHED = 1
    TOO_EARLY = 2
    TREATED_INCOMPLETE = 3
    CONTROL = 4
    UNUSED = 5
    IN_BUFFER = 6
    ALWAYS_TREATED = 7
    INCOMPLETE = 8


ROLES = {
    Role.MATCHED: "treated, matched",
    Role.UNMATCHED: "treated, with no control near enough",
    Role.TOO_EARLY: "treated before the matching periods end",
    Role.TREATED_INCOMPLETE: "treated, with a missing value or no weight",
    Role.CONTROL: "control",
    Role.UNUSED: "untreated, not needed",
    Role.IN_BUFFER: "untreated, in the buffer",
    Role.ALWAYS_TREATED: "treated throughout",
    Role.INCOMPLETE: "untreated, with a missing value or no weight",
}
LEFT_OUT = Role.UNMATCHED, Role.TOO_EARLY, Role.TREATED_INCOMPLETE
OPENING = "Cells were matched"


@dataclass(frozen=True, repr=False)
class Matching:
    """`cells` has each one's `role` and `weight`. `pairs` has the ids of the `treated` and the
    `control`, their `distance`, the `weight` that passes, and the `ties`: the controls with
    equal covariates, which share it. `balance` has standardised differences `before` and `after`.
    """

    cells: pd.DataFrame
    pairs: pd.DataFrame
    balance: pd.DataFrame
    how: str  # in words
    periods: int  # that served the matching, and stay out of the fit

    @property
    def counts(self) -> dict[Role, int]:
        counts = np.bincount(self.cells["role"].cat.codes, minlength=len(Role))
        return dict(zip(Role, counts.tolist(), strict=True))

    @property
    def left_out(self) -> str:
        """The treated cells that have no match, by reason."""
        counts = self.counts
        return joined(f"{counts[role]:,} {ROLES[role]}" for role in LEFT_OUT if counts[role])

    def __repr__(self) -> str:
        counts = self.counts
        sentences = [
            f"{OPENING} {self.how}: {counts[Role.MATCHED]:,} treated cells to "
            f"{counts[Role.CONTROL]:,} controls, with replacement."
        ]
        if any(counts[role] for role in LEFT_OUT):
            sentences.append(f"Left out: {self.left_out}.")
        if counts[Role.IN_BUFFER]:
            sentences.append(f"The buffer holds {counts[Role.IN_BUFFER]:,} cells.")
        if self.periods:
            served = f"{self.periods} periods" if self.periods > 1 else "period"
            sentences.append(f"The first {served} served the matching, and so not the fit.")
        return " ".join(sentences)
