_target_: dawn_agent.runs.dawn.Dawn
checkpoint_path: null  # a file, or demo
device: null           # cpu, cuda:N or a list; by default every GPU, or else the CPU
precision: null        # fp32 or bf16
batch_size: 32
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
