# This process, until enough work is left to pay for starting Ray.
ray: if_worth_it
max_workers: null  # by default as many as CPU affinity, cgroups, SLURM and memory allow
address: null      # of a Ray cluster to join
