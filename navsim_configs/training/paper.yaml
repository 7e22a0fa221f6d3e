# The paper's settings. It gives one schedule, which serves every stage here; docs/training.md lists what it leaves open.
stages: [2, 3, 4]
encoder_weights: facebook/vjepa2-vitl-fpc64-256  # on the Hugging Face hub, or a folder; null starts from scratch
activation_checkpointing: true
store_pixels: false  # keep each resized image in cache_dir, so that it is decoded once
loader_workers: 4

common:  # a stage's own section overrides these, as in training.stage3.epochs=20
  epochs: 150
  max_steps: 0  # a shorter schedule, in optimiser steps; 0 is no limit
  max_scenes: 0  # learn from so many evenly spaced scenes; 0 is all
  batch_size: 4  # a process
  accumulate: 1  # batches in a step. The paper's 80 GPUs are devices=8 with accumulate=10.
  neighbours: 1  # consecutive scenes that are drawn together, so that the frames they share are encoded once
  optimiser: adamw  # or muon
  lr: 1.0e-4  # the peak, after which it falls to zero along a cosine
  warm_up: 0.0533  # share of the steps: 8 epochs of 150
  first_lr_share: 0.5
  weight_decay: 0.04
  clip: 1.0  # of the gradient's norm; 0 is none
  validations: 30  # evenly spaced
  first_momentum: 0.996  # of EMA teachers
  last_momentum: 0.999
  first_temperature: 8.0  # m: how widely the modes share a scene's loss
  last_temperature: 0.71

stage1:
  <<: &common {epochs: null, max_steps: null, max_scenes: null, batch_size: null, accumulate: null, neighbours: null,
    optimiser: null, lr: null, warm_up: null, first_lr_share: null, weight_decay: null, clip: null, validations: null,
    first_momentum: null, last_momentum: null, first_temperature: null, last_temperature: null}
  hidden_share: 0.75  # of a clip's tokens

stage2:
  <<: *common
  train_encoder: false  # the auxiliary head's gradient trains the encoder too
  head_depth: 2
  head_weight: 1.0
  keep_head: false  # the head is the model's own denoiser, from which stage 4 goes on
  noise_bias: 1.0  # the diffusion time is the largest of so many uniform draws
  reconstructed_share: 1.0  # of a batch's frames

stage3:
  <<: *common
  train_encoder: false  # and the resampler. EMA teachers then give the targets, and there is no latent store.
  action_dropout: 0.15

stage4:
  <<: *common
  train_encoder: false
  action_dropout: 0.15
  noise_bias: 1.0
  world_weight: 1.0  # 0 freezes the predictor

stage5:
  <<: *common
  epochs: 20
  batch_size: 32

mlp:
  <<: *common
  hidden_width: 512
  epochs: 240
  batch_size: 256
  lr: 1.0e-3
  weight_decay: 0.0
  validations: 6
