"""Whether the ego car meets an obstacle: on the DAWN release's grid, and with exact boxes.

The release paints each obstacle with OpenCV's `fillPoly`. `paints` answers for a few cells without painting any. It
rounds as OpenCV does from 4.11, which matters since a pedestrian is only two cells wide.

All of this benchmark's compiled code is in this file, because numba notices a change only in a kernel's own.
"""

from __future__ import annotations

import math

import numpy as np

from dawn_agent.scoring.boxes import Box, advanced, box_of, corner, touch
from dawn_agent.scoring.jit import inner, kernel

HALF_LENGTH, HALF_WIDTH, AXLE_TO_CENTRE = 4.084 / 2, 1.85 / 2, 0.5  # m, of the ego car
RANGE, CELL, LAST = 50.0, 0.5, 199  # m to each side; m; the last row and column
BEHIND, AHEAD, LEFT, RIGHT = 4, 5, 2, 1  # cells that the ego car covers around its own
MOST_OBSTACLES = 50  # that the grid takes from a keyframe, near or not
NONE = -1
_ONE = 1 << 16  # in OpenCV's fixed point

Cell = tuple[int, int]  # column, row
Window = tuple[int, int, int, int]  # first column and row, last column and row


@kernel
def obstacles_met(poses: np.ndarray, frames: np.ndarray, starts: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(N, 2): the first obstacle that each pose meets on the grid and exactly, as a row of `boxes`, or NONE.

    Pose n of (N, 3) is in the ego frame of keyframe `frames[n]`. `starts` and `boxes` are those of `Keyframes`.
    """
    met = np.empty((len(poses), 2), np.int64)
    for n in range(len(poses)):
        x, y, heading = poses[n, 0], poses[n, 1], poses[n, 2]
        ego = advanced((x, y, math.cos(heading), math.sin(heading), HALF_LENGTH, HALF_WIDTH), AXLE_TO_CENTRE)
        column, row = _cell((x, y))
        window = max(column - BEHIND, 0), max(row - LEFT, 0), min(column + AHEAD, LAST), min(row + RIGHT, LAST)
        first, on_grid, exactly = starts[frames[n]], NONE, NONE
        for index in range(first, starts[frames[n] + 1]):
            box = box_of(boxes[index])
            if max(abs(box[0] - x), abs(box[1] - y)) > box[4] + box[5] + (AHEAD + 4) * CELL:
                continue
            drawn = index - first < MOST_OBSTACLES and abs(box[0]) <= RANGE and abs(box[1]) <= RANGE
            if on_grid == NONE and drawn and paints(box, window):
                on_grid = index
            if exactly == NONE and touch(ego, box):
                exactly = index
        met[n, 0], met[n, 1] = on_grid, exactly
    return met


@inner
def _cell(point: tuple[float, float]) -> Cell:
    return int((point[0] + RANGE) / CELL), int((RANGE - point[1]) / CELL)


@inner
def paints(box: Box, window: Window) -> bool:
    """Whether a box has a cell in the window: of its outline, or with its centre between two sides."""
    a, b, c, d = _cell(corner(box, 0)), _cell(corner(box, 3)), _cell(corner(box, 2)), _cell(corner(box, 1))
    sides = (d, a), (a, b), (b, c), (c, d)
    for start, end in sides:
        if _outlines(start, end, window):
            return True
    for row in range(window[1], window[3] + 1):
        for column in range(window[0], window[2] + 1):
            crossed = 0
            for start, end in sides:
                if min(start[1], end[1]) <= row < max(start[1], end[1]):
                    crossing = _crossing(start, end, row)
                    if crossing == column * _ONE:
                        return True
                    crossed += crossing < column * _ONE
            if crossed % 2:
                return True
    return False


@inner
def _outlines(start: Cell, end: Cell, window: Window) -> bool:
    """Whether a side's line, drawn from left to right with halves rounded towards its start, enters the window."""
    (x0, y0), (x1, y1) = _clipped(start, end)
    if min(x0, x1, y0, y1) < 0 or max(x0, x1, y0, y1) > LAST:
        return False
    if x1 < x0:
        x0, y0, x1, y1 = x1, y1, x0, y0
    steps = max(x1 - x0, abs(y1 - y0), 1)
    for step in range(steps + 1):
        column = x0 + (2 * step * (x1 - x0) + steps - 1) // (2 * steps)
        row = y0 + (1 if y1 > y0 else -1) * ((2 * step * abs(y1 - y0) + steps - 1) // (2 * steps))
        if window[0] <= column <= window[2] and window[1] <= row <= window[3]:
            return True
    return False


@inner
def _crossing(start: Cell, end: Cell, row: int) -> int:
    """The column, in fixed point, at which a side that is not level crosses a row."""
    (x0, y0), (x1, y1) = _clipped(start, end)
    if y0 == y1:
        y0, y1 = start[1], end[1]
    slope = int((x1 - x0) * _ONE / (y1 - y0))
    return x0 * _ONE + (row - y0) * slope if start[1] < end[1] else x1 * _ONE + (row - y1) * slope


@inner
def _clipped(start: Cell, end: Cell) -> tuple[Cell, Cell]:
    """A side cut at the grid's first and last rows, then at its columns. One that misses the grid stays outside."""
    (x0, y0), (x1, y1) = start, end
    if max(x0, x1) >= 0 and min(x0, x1) <= LAST and max(y0, y1) >= 0 and min(y0, y1) <= LAST:
        y0, x0 = _cut(y0, x0, y1, x1)
        y1, x1 = _cut(y1, x1, y0, x0)
        if max(x0, x1) >= 0 and min(x0, x1) <= LAST:
            x0, y0 = _cut(x0, y0, x1, y1)
            x1, y1 = _cut(x1, y1, x0, y0)
    return (x0, y0), (x1, y1)


@inner
def _cut(u: int, v: int, other_u: int, other_v: int) -> tuple[int, int]:
    """One end of a line, moved along it until u is on the grid."""
    edge = min(max(u, 0), LAST)
    return edge, v if edge == u else v + int((edge - u) * (other_v - v) / (other_u - u))
