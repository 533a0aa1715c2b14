"""A study as a Snakemake workflow: its plan, its jobs and their steps."""
