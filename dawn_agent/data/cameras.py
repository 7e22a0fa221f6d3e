"""Front-camera images: decoding, and the crop and resize that a model expects."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np
from PIL import Image

from dawn_agent.errors import DawnError

MARGIN = 28 / 1080  # of the height, dropped at the top and at the bottom of a wide input
SQUARE_ASPECT = 1.35  # of the central crop that is squashed into a square input


def image_bytes(path: Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise DawnError(f"Cannot read the image {path}: {error.strerror}.") from error


def decode_image(encoded: bytes, path: Path) -> np.ndarray:
    """The contents of an image file as (H, W, 3) RGB uint8."""
    try:
        with Image.open(io.BytesIO(encoded), formats=["JPEG", "PNG"]) as image:
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DawnError(f"The image {path} is truncated, damaged, or neither JPEG nor PNG.") from error


def read_image(path: Path) -> np.ndarray:
    """An image file as (H, W, 3) RGB uint8."""
    return decode_image(image_bytes(path), path)


def prepare_image(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Crop a camera image (H, W, 3) of any resolution and resize it to `size` (width, height), as uint8."""
    height, width = image.shape[:2]
    if size[0] == size[1]:
        rows, columns = min(height, round(width / SQUARE_ASPECT)), min(width, round(height * SQUARE_ASPECT))
    else:
        rows, columns = height - 2 * round(height * MARGIN), width
    top, left = (height - rows) // 2, (width - columns) // 2
    return _resize(image[top : top + rows, left : left + columns], size)


def _resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Bilinear without antialiasing, as in the authors' pipeline. Pillow's bilinear filter always antialiases."""
    above, below, down = _neighbours(image.shape[0], size[1])
    left, right, across = _neighbours(image.shape[1], size[0])
    channels = np.arange(3)
    left, right = (3 * left[:, None] + channels).ravel(), (3 * right[:, None] + channels).ravel()
    across = across.repeat(3)

    def resized_rows(rows: np.ndarray) -> np.ndarray:
        flat = image[rows].reshape(len(rows), -1)
        return flat.take(left, 1) * (1 - across) + flat.take(right, 1) * across

    blended = resized_rows(above) * (1 - down[:, None]) + resized_rows(below) * down[:, None]
    return (blended + 0.5).astype(np.uint8).reshape(size[1], size[0], 3)


def _neighbours(source: int, target: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each target pixel along an axis: the source pixels on either side, and the second one's share."""
    centres = np.clip((np.arange(target) + 0.5) * source / target - 0.5, 0, source - 1)
    before = centres.astype(np.intp)
    return before, np.minimum(before + 1, source - 1), (centres - before).astype(np.float32)
