"""CPU time of scoring and of preparing scenes, on one thread, beside the devkit in the same run.

python benchmarks/scoring.py DATA_ROOT SPLIT --devkit NAVSIM_V1 NAVSIM_V2 --nuplan NUPLAN --python THEIR_PYTHON
"""

from __future__ import annotations

import argparse
import gc
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
from probes import probes

from dawn_agent import Scorer
from dawn_agent.town.generate import write_town

PROTOCOLS = ("v1", "v2", "v2_reactive")
BATCHES = 4  # scenes that the 256 plans are timed on


def milliseconds(work: Callable[[Any], object], items: Sequence[Any], repeats: int = 1) -> float:
    gc.collect()  # or what earlier work left behind is charged to this
    start = time.process_time()
    for item in list(items) * repeats:
        work(item)
    return (time.process_time() - start) * 1000 / len(items) / repeats


def warmed(split: str, root: Path, cache: Path) -> Scorer:
    """With its maps open and its kernels loaded, and no scene prepared."""
    scorer = Scorer(split, root, cache)
    for clip in {clip.city: clip for clip in scorer.dataset.clips}.values():
        for protocol in PROTOCOLS:
            scorer.score(clip.token, np.zeros((1, 8, 3)), protocol)
    for file in cache.glob("*/prepared/*/*"):
        file.unlink()
    return scorer


def ours(scorer: Scorer, tokens: list[str]) -> tuple[dict[str, float], np.ndarray]:
    """Preparing reads the log, makes the reference plans of both versions, and writes the cache entry."""
    clips, rng = [scorer.dataset.by_token[token] for token in tokens], np.random.default_rng(0)
    times = dict.fromkeys(("prepare v1", "prepare v2"), milliseconds(scorer.scenes.prepared, clips))
    plans = np.zeros((len(clips), 8192, 8, 3))
    for row, clip in enumerate(clips):
        count = 256 if row else 8192
        plans[row, :count] = probes(clip, scorer.scenes(clip), count, rng)
    for protocol in PROTOCOLS:
        for count, scenes, repeats in ((1, len(clips), 20), (256, BATCHES, 5), (8192, 1, 1)):
            if count == 1 or protocol != "v2_reactive":
                calls = [(tokens[row], plans[row, :count], protocol) for row in range(scenes)]
                times[f"{count} {protocol}"] = milliseconds(lambda call: scorer.score(*call), calls, repeats)
    return times, plans


def devkit(args: argparse.Namespace, checkout: str, job: Path) -> dict[str, float]:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([checkout, args.nuplan]), "OPENBLAS_CORETYPE": "Haswell"}
    command = [args.python, "-W", "ignore", Path(__file__).with_name("devkit_peer.py"), args.data_root, args.split, job]
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


def start_up(args: argparse.Namespace, scratch: Path) -> None:
    code = "import sys, numpy; from dawn_agent import Scorer; s = Scorer(*sys.argv[1:])\n"
    code += f"for p in {PROTOCOLS}: s.score(s.tokens[0], numpy.zeros((1, 8, 3)), p)"
    command = [sys.executable, "-c", code, args.split, args.data_root, scratch / "start"]
    for name in ("First process, which compiles and reads a map", "Second process, to its first scores"):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": str(scratch / "kernels")}, check=True)
        print(f"{name}: {sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:.1f} s")


def map_sizes(roads: int, scratch: Path) -> None:
    for padding in (0, roads):
        write_town(scratch / f"town{padding}", 5, {"test": 64}, map_roads=padding)
        start = time.process_time()
        scorer = warmed("town_test", scratch / f"town{padding}", scratch / f"cache{padding}")
        opening, times = time.process_time() - start, ours(scorer, scorer.tokens)[0]
        polygons = len(scorer.scenes.city(scorer.dataset.clips[0].city).polygons)
        costs = ", ".join(f"{name} {times[name]:.2f}" for name in ("prepare v2", "1 v2", "1 v2_reactive", "256 v2"))
        print(f"A map of {polygons} polygons, first opened in {opening:.1f} s. In ms: {costs}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_root", type=Path)
    parser.add_argument("split")
    parser.add_argument("--devkit", nargs="*", default=[], help="checkouts of NAVSIM")
    parser.add_argument("--nuplan", default="", help="a checkout of nuplan-devkit")
    parser.add_argument("--python", default=sys.executable, help="with the devkit's requirements and this package")
    parser.add_argument("--scenes", type=int, default=12, help="spread evenly over the split")
    parser.add_argument("--map-roads", type=int, default=0, help="also time a town whose map has this many roads")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        scorer = warmed(args.split, args.data_root, scratch / "cache")
        tokens = scorer.tokens[:: max(1, len(scorer.tokens) // args.scenes)][: args.scenes]
        times, plans = ours(scorer, tokens)
        np.savez(scratch / "job.npz", tokens=tokens, plans=plans, batches=BATCHES)
        theirs = {
            name: ms for checkout in args.devkit for name, ms in devkit(args, checkout, scratch / "job.npz").items()
        }
        print("| Plans, protocol | Ours, ms | Devkit, ms | Ratio |\n|---|---|---|---|")
        for name, ms in times.items():
            print(
                f"| {name} | {ms:.2f} | "
                + (f"{theirs[name]:.0f} | {theirs[name] / ms:.0f}x |" if name in theirs else "| |")
            )
        start_up(args, scratch)
        if args.map_roads:
            map_sizes(args.map_roads, scratch)


if __name__ == "__main__":
    main()
