"""The open-loop nuScenes benchmark: L2 error and collision rate over 3 s."""
