"""The kernels' geometry and filters against shapely and SciPy."""

import math

import numpy as np
import pytest
import shapely
import shapely.ops
from scipy.signal import savgol_filter

from dawn_agent.scoring import boxes, outlines, polylines, strips
from dawn_agent.scoring.filters import apply, savgol


def random_box(rng, spread=6):
    heading = rng.uniform(-4, 4)
    return (*rng.uniform(-spread, spread, 2), math.cos(heading), math.sin(heading), *rng.uniform(0.2, 3, 2))


def shape(box):
    return shapely.Polygon([boxes.corner(box, index) for index in range(4)])


def test_boxes():
    rng = np.random.default_rng(0)
    for a, b in ((random_box(rng), random_box(rng)) for _ in range(400)):
        assert boxes.touch(a, b) == shape(a).intersects(shape(b))
        assert boxes.gap(a, b) == pytest.approx(shape(a).distance(shape(b)), abs=1e-9)
    assert boxes.touch((0, 0, 1, 0, 1, 1), (2, 2, 1, 0, 1, 1))


def test_polygons_with_holes_and_parts():
    rng = np.random.default_rng(1)
    polygons = [None, *(shapely.union_all([shape(random_box(rng)) for _ in range(7)]) for _ in range(4))]
    polygons.append(shapely.box(-5, -5, 5, 5) - shapely.box(-3, -3, 3, 3))
    index = outlines.outlines_of(polygons)
    assert not outlines.contains(index, 0, 0.0, 0.0)
    for area in range(1, len(polygons)):
        for box in (random_box(rng, 10) for _ in range(80)):
            assert outlines.contains(index, area, *box[:2]) == shapely.contains_xy(polygons[area], *box[:2])
            assert outlines.meets(index, area, box) == polygons[area].intersects(shape(box))
            assert outlines.distance(index, area, box, math.inf) == pytest.approx(polygons[area].distance(shape(box)))
    for x, y in np.mgrid[-6:7, -6:7].reshape(2, -1).T.astype(float):  # edges and corners are outside
        assert outlines.contains(index, 5, x, y) == shapely.contains_xy(polygons[5], x, y)


def test_projection_on_a_line_with_repeated_points():
    rng = np.random.default_rng(2)
    points = rng.normal(0.3, 1, (60, 3)).cumsum(0).repeat(rng.integers(1, 3, 60), axis=0)
    line, exact = polylines.polyline_of(points), shapely.LineString(points[:, :2])
    for point in shapely.points(rng.uniform(-5, 25, (100, 2))):
        found = polylines.project(line, point.x, point.y, math.inf)
        assert found == pytest.approx((exact.project(point), exact.distance(point)))
        assert (polylines.project(line, point.x, point.y, 2.0)[1] <= 2) == (exact.distance(point) <= 2)


def test_a_strip_is_a_flat_ended_buffer():
    angles = np.linspace(0, 1.5, 12)
    line = polylines.polyline_of(np.column_stack([15 * np.sin(angles), 15 * np.cos(angles), angles]))
    pieces = np.empty((24, strips.PIECE))
    count = strips.lay_strip(line.poses, line.arcs, 3.0, 17.0, 1.0, pieces)
    ours = shapely.union_all([shape(piece[:6]) for piece in pieces[:count]])
    exact = shapely.ops.substring(shapely.LineString(line.poses[:, :2]), 3, 17).buffer(1, cap_style="flat")
    assert shapely.hausdorff_distance(ours, exact) < 0.005


@pytest.mark.parametrize(
    ("samples", "window", "order", "derivative"),
    [
        (41, 41, 2, 0),
        (41, 41, 2, 1),
        (41, 8, 2, 0),
        (55, 8, 2, 0),
        (56, 15, 2, 1),
        (41, 5, 2, 1),
        (41, 5, 3, 2),
        (36, 5, 2, 2),
    ],
)
def test_filters(samples, window, order, derivative):
    signal, out = np.random.default_rng(3).normal(size=samples), np.empty(samples)
    apply(savgol(samples, window, order, derivative), signal, out)
    assert out == pytest.approx(savgol_filter(signal, window, order, derivative, 0.1), abs=1e-8)
