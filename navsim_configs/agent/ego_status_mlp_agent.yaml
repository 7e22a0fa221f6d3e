# NAVSIM's blind baseline. `dawn train agent=ego_status_mlp_agent` trains one.
_target_: dawn_agent.ego_status_mlp.EgoStatusMlpAgent
checkpoint_path: null  # mlp.safetensors, or a .ckpt from NAVSIM's own trainer
