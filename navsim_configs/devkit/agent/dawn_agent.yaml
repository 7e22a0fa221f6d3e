_target_: dawn_agent.agent.DawnAgent
_convert_: all

checkpoint_path: null  # a file or `demo`; training starts from it too
device: null           # cpu, cuda or cuda:N; by default the GPU if there is one
precision: null        # fp32 or bf16
seed: 0

# Switches; null keeps the checkpoint's own.
rounds: null
rollout_steps: null
imagined_modes: null
sampler_steps: null
use_predictor: null
interaction: null
world_to_action: null
action_to_world: null
use_ranker: null

# For run_dataset_caching.py and run_training.py. The sensor folder has one name in v2 and another in v1.1.
lr: 1.0e-4
epochs: ${oc.select:trainer.params.max_epochs,150}
log_path: ${oc.select:navsim_log_path,null}
sensor_path: ${oc.select:original_sensor_path,${oc.select:sensor_blobs_path,null}}
