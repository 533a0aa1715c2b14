"""A study as Snakemake jobs: its plan, steps, resources and paths."""
