"""The average causal effect: a regression over time in each cell, averaged."""
