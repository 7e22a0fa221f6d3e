# Options are key=value. Folders: data_root (OPENSCENE_DATA_ROOT), maps_root (NUPLAN_MAPS_ROOT), cache_dir, and
# NAVSIM's navsim_log_path, original_sensor_path, synthetic_scenes_path and synthetic_sensor_path.
defaults:
  - folders
  - worker: auto             # or sequential, ray_distributed; worker.address=HOST:PORT joins a Ray cluster
  - _self_

train_test_split: null       # a name or a file; train_test_split.scene_filter.max_scenes=N and its fellows apply.
                             # A nuscenes_infos_*.pkl selects nuScenes: see docs/nuscenes.md
agent: null                  # dawn_agent (with agent.checkpoint_path=FILE or demo), constant_velocity_agent (the
                             # default), human_agent, ego_status_mlp_agent, or any agent of an installed devkit
plans: null                  # a plans.npz or submission.pkl to score, in place of an agent
submission_file_path: null   # NAVSIM's name for `plans`
protocol: null               # v1, v2, v2_reactive, v2_two_stage or a list; by default [v1,v2], or v2_two_stage.
                             # A nuScenes split has the one protocol nuscenes
traffic_agents: null         # NAVSIM's way to choose v2 (non_reactive) or v2_reactive (reactive)
one_stage: false             # make v2 the default, as run_pdm_score_one_stage.py does
plans_required: false        # refuse to plan, as run_pdm_score_from_submission.py does
metric_cache_path: null      # an official metric cache to score against; it is never written to
experiment_name: null
output_dir: null             # by default NAVSIM_EXP_ROOT/experiment_name/TIME; the same folder again resumes
report: true                 # write report.html
verbose: false               # accepted as in NAVSIM; the table is always printed
