# Options are key=value. Folders: data_root (OPENSCENE_DATA_ROOT), maps_root (NUPLAN_MAPS_ROOT), cache_dir (by default
# NAVSIM_EXP_ROOT/dawn_cache, or else the user's cache folder), and NAVSIM's navsim_log_path and synthetic_scenes_path.
defaults:
  - folders
  - worker: auto            # or sequential, ray_distributed; worker.address=HOST:PORT joins a Ray cluster
  - _self_

train_test_split: null      # a name or a file
metric_cache_path: null     # NAVSIM v2's name for cache_dir; an official cache there is left as it is
cache:
  cache_path: null          # NAVSIM v1's name for it
