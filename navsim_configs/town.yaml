# Where to write the NAVSIM data root: a new or empty folder, or a town to replace.
output_dir: null
# The same seed gives the same town. Other seeds give other roads and traffic.
seed: 0

# Scenes in each split, at most 200000. 0 leaves a split out. No split depends on the size of another.
train_scenes: 1000
val_scenes: 100
test_scenes: 600
# First-stage scenes of town_two_stage, an even number. Each is continued by six synthetic scenes.
two_stage_scenes: 28

# Pad the map of town_test with unused roads until it has this many, at most 10000. For scaling benchmarks.
map_roads: 0
