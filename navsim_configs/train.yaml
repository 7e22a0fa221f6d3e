# dawn train train_test_split=navtrain experiment_name=dawn devices=8
# dawn train model=tiny data_root=town train_test_split=town_train val_split=town_val output_dir=tiny
# The same command again resumes. Each stage leaves stageN.safetensors and stageN.json, and TensorBoard logs in stageN/.
defaults:
  - model: paper  # or tiny. Change one value as model.latents=64. A starting checkpoint brings its own model.
  - training: ${model}  # each stage's schedule, such as training.stage4.epochs=20: see navsim_configs/training/paper.yaml
  - _self_

# agent=ego_status_mlp_agent trains the blind baseline in place of DAWN, and leaves mlp.safetensors.

# 1 encoder, 2 resampler, 3 World Predictor, 4 world and action together, 5 the optional ranker.
stage: null  # a number, a run such as [3,4], or all (1 to 4); null is [2,3,4] for paper and all for tiny
checkpoint_path: null  # to start from; null takes the earlier stage's in output_dir
seed: 0

train_test_split: navtrain  # a name or a file; train_test_split.scene_filter.max_scenes=100 and the like apply to it
val_split: null  # a split to validate on; null divides train_test_split by the two lists below
train_logs: null  # [a,b]; null is every log not in val_logs
val_logs: null  # [a,b]; if val_split is null too, both lists are the devkit's own
val_scenes: 2000  # at most so many, evenly spaced, are scored at each validation; 0 is all
video_dir: null  # folders of JPEG or PNG frames for stage 1, in place of the training logs
data_root: null  # null is OPENSCENE_DATA_ROOT
cache_dir: null  # holds the latent store; null is under NAVSIM_EXP_ROOT, else the user's cache folder

output_dir: null  # null is NAVSIM_EXP_ROOT/experiment_name
experiment_name: null
save_minutes: 10  # between two saves of the state from which a killed run resumes

device: null  # cpu, cuda or cuda:N; null is the GPU if there is one
devices: 1  # processes a node, under DDP
num_nodes: 1
precision: null  # fp32 or bf16; null is bf16 for the paper's model on hardware that has it
