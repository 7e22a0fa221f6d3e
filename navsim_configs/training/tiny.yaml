# The schedule of the demo checkpoint, for one processor core. paper.yaml describes the options.
defaults:
  - paper
  - _self_

stages: [1, 2, 3, 4]
encoder_weights: null
activation_checkpointing: false
store_pixels: true
loader_workers: 0

common: {batch_size: 32, optimiser: muon, lr: 3.0e-3, warm_up: 0.03, first_lr_share: 0.1, validations: 4}
stage1: {epochs: 0.025, batch_size: 8, lr: 1.0e-3, validations: 1, first_momentum: 0.98, last_momentum: 0.99}
stage2: {epochs: 4, neighbours: 4, train_encoder: true, keep_head: true, noise_bias: 3.0, reconstructed_share: 0.05}
stage3: {epochs: 0.75, validations: 2}
stage4: {epochs: 0.5, lr: 2.0e-3, noise_bias: 2.0, first_temperature: 0.1, last_temperature: 0.03}
stage5: {epochs: 3, batch_size: 64}
mlp: {optimiser: adamw, epochs: 60}
