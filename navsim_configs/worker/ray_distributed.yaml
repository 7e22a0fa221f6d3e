ray: always
threads_per_node: null  # workers; by default as many as CPU affinity, cgroups, SLURM and memory allow
address: null           # of a Ray cluster to join
