# dawn report RUN [key=value ...] writes RUN/report.html from a finished run.
#
# If the data has moved since the run, give data_root, and where needed maps_root, cache_dir or NAVSIM's
# navsim_log_path, original_sensor_path, synthetic_scenes_path and synthetic_sensor_path.
# DAWN's imagined futures need the run's weights: agent.checkpoint_path=FILE if they have moved, and agent.device=cpu
# on a machine without the run's GPU.
defaults:
  - folders
  - _self_

token: null        # scenes to draw before the worst: TOKEN or TOKEN,TOKEN
worst: 10          # how many of each protocol's worst scenes to draw; with the tokens, at most 200
output_path: null  # an .html file to write instead, which leaves the run folder untouched
