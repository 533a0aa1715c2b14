"""McElreath's mothers and daughters: a mother's family size does not change her daughter's."""

from causalgrid.graph.scm import Scm

MOTHERS_EFFECT = 0
# B1 and B2 say whether each was born first, and U is what they share that no one records.
FAMILIES = Scm(
    {
        "B1": lambda noise: noise > 0,
        "B2": lambda noise: noise > 0,
        "U": lambda noise: noise,
        "M": lambda B1, U, noise: 2 * B1 + U + noise,
        "D": lambda B2, U, M, noise: 2 * B2 + U + MOTHERS_EFFECT * M + noise,
    },
    latent=["U"],
)
