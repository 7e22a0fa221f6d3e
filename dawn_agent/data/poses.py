"""Planar poses: (x, y, heading) in metres and radians, heading anticlockwise from x."""

import numpy as np


def wrapped(angle: np.ndarray) -> np.ndarray:
    return np.arctan2(np.sin(angle), np.cos(angle))


def rotated(vectors: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """(..., 2) vectors turned anticlockwise. Written out, since some builds of NumPy multiply matrices wrongly."""
    cos, sin, x, y = np.cos(angle), np.sin(angle), vectors[..., 0], vectors[..., 1]
    return np.stack([x * cos - y * sin, x * sin + y * cos], axis=-1)


def to_local(poses: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """World poses (..., 3) in the frame of the pose `origin`."""
    offset = poses - origin
    return np.concatenate([rotated(offset[..., :2], -origin[..., 2]), wrapped(offset[..., 2:])], axis=-1)


def to_world(poses: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The inverse of `to_local`."""
    position = rotated(poses[..., :2], origin[..., 2]) + origin[..., :2]
    return np.concatenate([position, wrapped(poses[..., 2:] + origin[..., 2:])], axis=-1)


def heading_of(quaternions: np.ndarray) -> np.ndarray:
    """Yaw of (..., 4) quaternions (w, x, y, z) as pyquaternion defines it, which is not the textbook's on a slope."""
    w, x, y, z = np.moveaxis(quaternions / np.sqrt(np.square(quaternions).sum(-1, keepdims=True)), -1, 0)
    return np.arctan2(2 * (w * z - x * y), 1 - 2 * (y**2 + z**2))
