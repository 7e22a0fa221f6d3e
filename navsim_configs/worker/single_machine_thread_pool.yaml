# NAVSIM's name for a pool on one machine. Ours is one of processes.
defaults:
  - auto
