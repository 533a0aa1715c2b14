# Snakemake reads this by itself, from beside the Snakefile.
# A job's thread only hands its step to a process. Otherwise each would start Snakemake anew.
force-use-threads: true
# So that the same command carries on after a kill.
rerun-incomplete: true
# The default one starts a solver for each choice, which takes longer than many jobs.
scheduler: greedy
