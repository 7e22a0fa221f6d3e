# Options are key=value. With none, the installed NumPy's numerics are checked; each option adds checks.
# Folders: data_root (OPENSCENE_DATA_ROOT), maps_root (NUPLAN_MAPS_ROOT), cache_dir, and NAVSIM's navsim_log_path,
# original_sensor_path, synthetic_scenes_path and synthetic_sensor_path.
defaults:
  - folders
  - _self_

train_test_split: null       # a name or a file: its logs, annotations, maps and sensor files
decoded_images: 32           # how many images are decoded, or all; every file's presence is checked
agent: null                  # as in `dawn evaluate`: loads it and plans a scene. agent.checkpoint_path=FILE alone
                             # means dawn_agent
plans: null                  # a submission.pkl or plans.npz, against the split; maps and images are then left out
submission_file_path: null   # NAVSIM's name for `plans`
metric_cache_path: null      # an official metric cache, against the split
