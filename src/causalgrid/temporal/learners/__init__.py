"""Regressions other than a line: what each cell fits, and how that joins the average."""
