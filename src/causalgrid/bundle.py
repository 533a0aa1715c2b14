"""Where the workflow and the example configs are: inside the wheel, or at the top of a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).parent
BUNDLE = PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parents[1]
SNAKEFILE = BUNDLE / "workflow" / "Snakefile"
SLURM_PROFILE = BUNDLE / "workflow" / "profiles" / "slurm"
DEFAULT_CONFIG = BUNDLE / "config" / "config.yaml"
# The key of `--config` under which `causalgrid run` gives the Snakefile its config's path.
LAUNCHED = "launched_with"
