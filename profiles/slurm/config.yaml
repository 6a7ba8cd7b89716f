# snakemake --profile profiles/slurm. It adds to profiles/default.
executor: slurm # from GeoAFT's `slurm` extra
jobs: 100 # the most that are queued or running at a time
latency-wait: 60 # seconds for a result to show on a shared file system
retries: 1 # a second attempt gets twice the memory and time

# Where jobs go, if your defaults will not do:
# default-resources:
#   slurm_account: my_project
#   slurm_partition: short

# What a rule asks for, in place of the bounds that come from the lock:
# set-resources:
#   cell: {mem_mb: 32000, runtime: 120}
#   costs: {slurm_extra: "'--exclusive'"} # a whole node, so that other jobs do not sway the timings
