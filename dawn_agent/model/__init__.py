"""DAWN's networks. Plain torch: nothing here imports the rest of the package.

Shapes: B scenes, T observed frames (4), S imagined steps, L latents a frame of width D, M modes, P poses,
K plans imagined side by side. Poses are in metres and radians, in the ego frame of the newest observed frame.
"""
