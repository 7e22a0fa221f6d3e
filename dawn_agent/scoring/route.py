"""Repairs a logged route and finds the lanes of its centre line, breaking ties as the devkit does."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

import numpy as np
import shapely

from dawn_agent.data.maps import Layer, RoadMap
from dawn_agent.data.poses import wrapped
from dawn_agent.errors import DawnError, listed

BLOCKS = (Layer.ROADBLOCK, Layer.ROADBLOCK_CONNECTOR)
_BACKWARD, _FORWARD, _WINDOW = 15, 30, 30  # blocks


def square(x: float, y: float, half_side: float) -> shapely.Polygon:
    return shapely.box(x - half_side, y - half_side, x + half_side, y + half_side)


def blocks_of(road_map: RoadMap, ids: Sequence[int]) -> list[int]:
    """A logged route as area rows, without repeats."""
    if not ids:
        raise DawnError("The scene has no route. Keep has_route true in the scene filter.")
    if unknown := [block for block in ids if block not in road_map.block_of_id]:
        raise DawnError(f"The route names roadblocks that {road_map.path} lacks: {listed(unknown)}.")
    return list(dict.fromkeys(road_map.block_of_id[block] for block in ids))


def lanes_of(road_map: RoadMap, blocks: Sequence[int]) -> list[int]:
    return [lane for block in blocks for lane in road_map.lanes_of[block]]


def repaired(road_map: RoadMap, route: list[int], pose: np.ndarray) -> list[int]:
    """The route joined to the ego's pose (3,), with its gaps filled, and cut where it first crosses itself."""
    start, candidates = _current_blocks(road_map, route, pose)
    if start not in route:
        if path := _search(road_map.predecessors, route[0], candidates, _BACKWARD):
            route = path[:0:-1] + route
        elif path := _search(road_map.successors, start, route[:3], _FORWARD):
            route = path + route[route.index(path[-1]) + 1 :]
    return list(_joined(road_map, tuple(route)))


@lru_cache(maxsize=64)  # the scenes of a log share their route
def _joined(road_map: RoadMap, route: tuple[int, ...]) -> tuple[int, ...]:
    blocks = [route[0]]
    for before, block in zip(route, route[1:]):
        if before not in road_map.predecessors[block]:
            blocks += _search(road_map.successors, before, [block], _FORWARD)[1:-1]
        blocks.append(block)
    places = np.flatnonzero(road_map.arrays.layers[blocks] == Layer.ROADBLOCK_CONNECTOR)
    polygons = road_map.polygons[np.array(blocks)[places]]
    pairs = shapely.STRtree(polygons).query(polygons)
    later, earlier = pairs[:, pairs[0] > pairs[1]]
    crossing = later[shapely.area(shapely.intersection(polygons[earlier], polygons[later])) > 1]
    return tuple(dict.fromkeys(blocks[: places[crossing.min()] if len(crossing) else None]))


def _offsets(road_map: RoadMap, lane: int, pose: np.ndarray) -> tuple[float, float]:
    """The distance to the nearest point of a lane's baseline, and the heading error there."""
    poses = road_map.baseline_poses(lane)
    distances = np.sqrt(np.square(poses[:, :2] - pose[:2]).sum(1))
    nearest = distances.argmin()
    return distances[nearest], float(abs(wrapped(poses[nearest, 2] - pose[2])))


def _current_blocks(road_map: RoadMap, route: list[int], pose: np.ndarray) -> tuple[int, list[int]]:
    """The block that the car is most likely in, and all that it may be in."""
    near = road_map.touching(square(pose[0], pose[1], 1.0), *BLOCKS)
    if not near:
        nearest = [road_map.tree(layer).query_nearest(shapely.Point(pose[:2])) for layer in BLOCKS]
        near = [int(found.min()) for found in nearest if len(found)]
    lanes = [(block, *_offsets(road_map, lane, pose)) for block in near for lane in road_map.lanes_of[block]]
    if not lanes:
        raise DawnError(f"{road_map.path} has no lane near the ego car.")
    aligned = [(block, distance, error) for block, distance, error in lanes if error < math.pi / 4 and distance < 3]
    chosen = [lane for lane in aligned if lane[0] in route] or aligned
    return min(chosen or lanes, key=lambda lane: lane[1])[0], [lane[0] for lane in chosen] or near


def _search(edges: Mapping[int, list[int]], start: int, goals: Collection[int], depth: int) -> list[int]:
    """A shortest path of at most `depth` blocks from `start` to a goal, or nothing.

    The devkit queues a block again each time that it is reached, stops at the first goal in its queue, and
    remembers the last parent. Keeping each level in the order of first and of last visit gives the same path.
    """
    by_first, levels = [start], [{start: start}]
    while by_first and len(levels) <= depth:
        if found := [block for block in by_first if block in goals]:
            path = found[:1]
            for parents in levels[:0:-1]:
                path.append(parents[path[-1]])
            return path[::-1]
        by_first = list(dict.fromkeys(after for block in by_first for after in edges[block]))
        parents = {}
        for block in levels[-1]:
            for after in edges[block]:
                parents.pop(after, None)
                parents[after] = block
        levels.append(parents)
    return []


def starting_lane(road_map: RoadMap, lanes: list[int], near: np.ndarray, pose: np.ndarray, car: shapely.Polygon) -> int:
    """The best aligned of the route's lanes under the rear axle, or else the nearest to the car."""
    if not lanes:
        raise DawnError(f"The route has no lanes in {road_map.path}.")
    point, polygons = shapely.Point(pose[:2]), road_map.polygons[lanes]
    under = [lane for lane in np.array(lanes)[shapely.intersects(polygons, point)].tolist() if lane in near]
    if errors := {lane: _offsets(road_map, lane, pose)[1] for lane in under}:
        best = [lane for lane in under if errors[lane] == min(errors.values())]
        if len(best) > 1:  # the devkit takes whichever its spatial index returns first
            found = shapely.STRtree(road_map.polygons[near], 10).query(point, predicate="intersects")
            best = [lane for lane in near[found].tolist() if lane in best]
        return best[0]
    holding = shapely.contains(polygons, car.centroid)
    return lanes[holding.argmax() if holding.any() else np.nanargmin(shapely.distance(polygons, car))]


def centre_lanes(road_map: RoadMap, route: list[int], start: int) -> list[int]:
    """The shortest chain of the route's lanes to its end, or failing that the shortest of those that get furthest."""
    parents, allowed = road_map.arrays.parents, set(lanes_of(road_map, route))
    goal = route[route.index(parents[start]) :][:_WINDOW][-1]
    frontier, done = {start: (1.0, [start])}, {}
    while frontier:
        lane = min(frontier, key=lambda lane: frontier[lane][0])
        cost, chain = done[lane] = frontier.pop(lane)
        if parents[lane] == goal:
            return chain
        for after in road_map.successors[lane]:
            if after in allowed and after not in done:
                total = cost + road_map.baseline_length(after)
                if after not in frontier or total < frontier[after][0]:
                    frontier[after] = total, [*chain, after]
    return min(done.values(), key=lambda entry: (-len(entry[1]), entry[0]))[1]
