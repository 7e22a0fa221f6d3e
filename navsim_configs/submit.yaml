# Options are key=value. Folders: data_root (OPENSCENE_DATA_ROOT), cache_dir, and NAVSIM's navsim_log_path,
# original_sensor_path, synthetic_scenes_path and synthetic_sensor_path. No maps or annotations are needed.
defaults:
  - folders
  - worker: auto           # accepted as in NAVSIM; DAWN plans on every GPU whatever it says
  - _self_

train_test_split: null     # a name or a file. One stage gives v1's file (navtest), two stages v2's or the challenge's

# The plans come from an agent, or from runs and files. Each takes a list [a,b,c] for v1's several seeds.
agent: null                # as in `dawn evaluate`; agent.checkpoint_path=FILE, or a list of them
run: null                  # a finished run's folder, whose split and data root become the defaults
plans: null                # a plans.npz
submission_pickles: null   # submissions to merge or write again

# All five are required, and go into the file exactly as typed.
team_name: null
authors: null
email: null
institution: null
country: null

experiment_name: null
output_dir: null           # by default NAVSIM_EXP_ROOT/experiment_name/TIME; the same folder again resumes
