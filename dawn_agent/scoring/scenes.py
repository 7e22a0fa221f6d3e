"""Gives the scene of a clip from our cache, preparing it when it is not there."""

from __future__ import annotations

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import Any

from dawn_agent.data.annotations import Annotations
from dawn_agent.data.cache import Cache, file_digest
from dawn_agent.data.dataset import Clip
from dawn_agent.data.locations import Locations
from dawn_agent.data.maps import map_file
from dawn_agent.errors import DawnError
from dawn_agent.scoring.prepare import City, Prepared, prepare, scene_of
from dawn_agent.scoring.scene import Scene


class Scenes:
    """Pickles as its folders alone. Keeps the last log's annotations, so clips are best asked for log by log."""

    def __init__(self, locations: Locations) -> None:
        self.locations, self._cache = locations, Cache(locations.cache_dir)
        self._cities: dict[str, tuple[City, str]] = {}
        self._notes: dict[str, Annotations] = {}

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Scenes, (self.locations,)

    def __call__(self, clip: Clip) -> Scene:
        return scene_of(clip, self.prepared(clip), self.city(clip.city))

    def city(self, name: str) -> City:
        if name not in self._cities:
            path = map_file(self.locations.maps_root, name)
            status = path.stat()
            self._cities[name] = _open_city(path, (status.st_size, status.st_mtime_ns), self._cache)
        return self._cities[name][0]

    def prepared(self, clip: Clip) -> Prepared:
        city = self.city(clip.city)
        inputs = f"{clip.source.digest} {self._cities[clip.city][1]} {clip.frame}"
        key = hashlib.sha256(inputs.encode()).hexdigest()[:32]
        return self._cache.get(Prepared, key, lambda: prepare(clip, self._annotations(clip), city))

    def _annotations(self, clip: Clip) -> Annotations:
        source = clip.source
        if source.digest not in self._notes:
            self._notes.clear()
            notes = Annotations(source.path, source.log)
            if file_digest(source.path) != source.digest:  # or its scenes would be cached under the old key
                raise DawnError(f"{source.path} has changed since the split was opened. Start again.")
            self._notes[source.digest] = notes
        return self._notes[source.digest]


@lru_cache(maxsize=8)
def _open_city(path: Path, stamp: tuple[int, int], cache: Cache) -> tuple[City, str]:
    """A process opens each map once, however many shards it scores. `stamp` tells a rewritten file."""
    digest = file_digest(path)
    return City(path, digest, cache), digest
