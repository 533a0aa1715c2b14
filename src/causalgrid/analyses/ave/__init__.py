"""The kind `ave`: the ladder of estimates, up to the average causal effect."""
