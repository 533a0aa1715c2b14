"""From scores and permutations to p-values and confidence intervals."""
