# The presets' values are in dawn_agent/model/config.py. null keeps the preset's; docs/model.md describes each.
preset: paper
image_width: null
image_height: null
patch: null
stem: null
encoder: {width: null, depth: null, heads: null, mlp_ratio: null}
resampler: {width: null, depth: null, heads: null, mlp_ratio: null}
predictor: {width: null, depth: null, heads: null, mlp_ratio: null}
denoiser: {width: null, depth: null, heads: null, mlp_ratio: null}
use_resampler: null
latents: null
merge_patches: null
future_steps: null
predict_change: null
poses: null
modes: null
pose_scale: null
cruise_prior: null
residual_refinement: null
ranker: null  # stage 5 sets it
rounds: null
rollout_steps: null
imagined_modes: null
sampler_steps: null
use_predictor: null
interaction: null
world_to_action: null
action_to_world: null
use_ranker: null
