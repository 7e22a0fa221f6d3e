"""Camera images for the report, and paths on the ground as the front camera sees them."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dawn_agent.data.dataset import Clip
from dawn_agent.errors import DawnError

FRONT_WIDTH, SMALL_WIDTH = 720, 160  # pixels
_NEAREST, _WIDEST = 0.5, 1.0  # m before the camera; tangent of the angle from its axis, beyond which lenses fold back
_SAMPLES = 64  # along a path


class Album:
    """The page's images, each embedded once and named by its position."""

    def __init__(self) -> None:
        self.images: list[str] = []
        self._known: dict[tuple[Path, int], tuple[int, tuple[int, int]]] = {}

    def add(self, path: Path, width: int) -> tuple[int, tuple[int, int]]:
        """The position of a copy of at most this width, and the original's width and height."""
        if (path, width) not in self._known:
            encoded = io.BytesIO()
            try:
                with Image.open(path, formats=["JPEG", "PNG"]) as image:
                    size = image.size
                    image.thumbnail((width, width), reducing_gap=1.0)  # decodes a JPEG at a fraction of its size
                    image.convert("RGB").save(encoded, "JPEG", quality=70)
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
                raise DawnError(f"The image {path} is absent or damaged.") from error
            self._known[path, width] = len(self.images), size
            self.images.append(f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}")
        return self._known[path, width]


def front_view(clip: Clip, paths: Mapping[str, np.ndarray], album: Album) -> dict[str, Any]:
    """The present image with paths (P, 2 or more) of the ego frame, in the original's pixels."""
    image, size = album.add(clip.image(), FRONT_WIDTH)
    calibration = clip.log.calibration
    lines = {role: _lines(path, calibration) for role, path in paths.items()} if "cam_intrinsic" in calibration else {}
    return {"image": image, "size": size, "paths": lines}


def projected(ground: np.ndarray, calibration: Mapping[str, Any]) -> np.ndarray:
    """Pixels (N, 2) of points (N, 2) at height zero in the ego frame; NaN where the camera cannot see them."""
    offsets = np.column_stack([ground, np.zeros(len(ground))]) - calibration["sensor2lidar_translation"]
    right, down, depth = np.einsum("nj,jk->kn", offsets, np.array(calibration["sensor2lidar_rotation"]))
    depth = np.where((depth > _NEAREST) & (np.hypot(right, down) < _WIDEST * depth), depth, np.nan)
    x, y = right / depth, down / depth
    k1, k2, p1, p2, k3 = [*np.ravel(calibration.get("distortion", ())), *[0.0] * 5][:5]
    r2 = x * x + y * y
    radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
    x, y = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x), y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y
    (fx, skew, cx), (_, fy, cy), _ = calibration["cam_intrinsic"]
    return np.column_stack([fx * x + skew * y + cx, fy * y + cy])


def _lines(path: np.ndarray, calibration: Mapping[str, Any]) -> list[list[list[float]]]:
    """The visible stretches of a path."""
    knots = np.arange(len(path))
    dense = np.linspace(0, knots[-1], _SAMPLES + 1)
    pixels = projected(np.column_stack([np.interp(dense, knots, path[:, axis]) for axis in (0, 1)]), calibration)
    seen = np.flatnonzero(np.isfinite(pixels).all(1))
    stretches = np.split(seen, np.flatnonzero(np.diff(seen) > 1) + 1)
    return [pixels[rows].round(1).tolist() for rows in stretches if len(rows) > 1]
