"""The files of an archive, relative to it."""

FORMAT = 1
CONFIG = "config.yaml"
MANIFEST = "manifest.json"
REQUIREMENTS = "requirements.txt"
INPUTS = "inputs"
RESULTS = "results"
RERUN = "rerun"  # made by `causalgrid verify`, beside the others
