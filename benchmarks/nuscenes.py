"""Times `dawn evaluate` on about 6,000 nuScenes samples: python benchmarks/nuscenes.py INFOS.pkl

A small file, such as v1.0-mini's, is repeated under new tokens and scene names, with everything that it holds. It must
lie in its data root, with `can_bus`.
"""

from __future__ import annotations

import json
import os
import pickle
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dawn_agent.data.nuscenes import NuScenes
from dawn_agent.data.pickles import load_pickle

SAMPLES = 6000


def repeated(file: Path, root: Path) -> tuple[Path, int]:
    """An infos file in a new data root, and the number of its samples."""
    dataset = NuScenes.open(file, data_root=file.parent, cache_dir=root / "scratch")
    copies, version = range(-(-SAMPLES // len(dataset.clips))), dataset.keyframes.version
    for folder in (version, "can_bus"):
        (root / folder).mkdir()
    for name, keys in (("sample", ("token", "prev", "scene_token")), ("scene", ("token", "name"))):
        table = json.loads((file.parent / version / f"{name}.json").read_bytes())
        rows = [row | {key: f"{row[key]}-{copy}" for key in keys} for copy in copies for row in table]
        (root / version / f"{name}.json").write_text(json.dumps(rows))
    infos = []
    for copy in copies:
        infos += [info | {"token": f"{info['token']}-{copy}"} for info in load_pickle(file)["infos"]]
        for scene in dataset.scenes:
            shutil.copyfile(file.parent / f"can_bus/{scene}_pose.json", root / f"can_bus/{scene}-{copy}_pose.json")
    (root / file.name).write_bytes(pickle.dumps({"infos": infos, "metadata": {"version": version}}))
    return root / file.name, len(copies) * len(dataset.clips)


def timed(title: str, file: Path, *options: str) -> None:
    root = file.parent
    command = [sys.executable, "-m", "dawn_agent", "evaluate", f"train_test_split={file}", f"cache_dir={root}/cache"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(root / "kernels"), "OMP_NUM_THREADS": "1"}
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([*command, f"output_dir={root / title}", *options], env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{title:<24}{seconds:6.2f} CPU s{time.perf_counter() - start:8.2f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        file, count = repeated(Path(sys.argv[1]), Path(scratch))
        print(f"{count:,} samples, {file.stat().st_size / 1e6:.0f} MB")
        timed("first run ever", file)
        Path(scratch, "cache").rename(Path(scratch, "old"))
        timed("a new file", file)
        timed("again", file)
        timed("plans from a file", file, f"plans={scratch}/again/plans.npz")
        timed("without the report", file, "report=false")


if __name__ == "__main__":
    main()
