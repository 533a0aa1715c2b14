# Each rule asks for memory and time by the size of what it reads, and for twice as much on a retry.
executor: slurm
jobs: 100
retries: 2
# Seconds for a shared file system to show what another machine wrote.
latency-wait: 60
# Many jobs are shorter than the 40 seconds that the plugin would wait before its first look.
slurm-init-seconds-before-status-checks: 10
# Small jobs start soonest, and a large analysis has many of them.
max-threads: 2
