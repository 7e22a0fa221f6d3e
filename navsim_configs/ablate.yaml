# dawn ablate OPTIONS_OF_THE_TRAINING_RUN test_split=navtest
# dawn ablate checkpoint_path=demo retrain=[] data_root=town test_split=town_test output_dir=ablations
# Writes ablations.md, and each scene's scores as ablations.csv, into output_dir. It takes every option of `dawn train`.
# checkpoint_path is the model to test; null takes stage5.safetensors or stage4.safetensors in output_dir.
defaults:
  - train
  - _self_

test_split: navtest
test_root: null  # the data root of test_split; null is data_root
# Rows for which stage 4 is also trained anew, from stage3.safetensors in output_dir, into output_dir/ablations/.
# They are no_predictor, rounds_1 to rounds_6, no_world_to_action, no_action_to_world, rollout_0s to rollout_4s, and
# rollout_1s_no_interaction to rollout_4s_no_interaction.
retrain: [no_predictor]
