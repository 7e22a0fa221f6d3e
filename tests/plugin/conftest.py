import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dawn_agent import Planner


class Devkit:
    """Runs the installed devkit's unmodified scripts, and ours, on a writable copy of the reference data."""

    def __init__(self, av2, folder):
        self.scripts = Path(importlib.util.find_spec("navsim").origin).parent / "planning" / "script"
        self.version = "v2" if (self.scripts / "run_pdm_score_one_stage.py").exists() else "v1"
        self.folder, self.root = folder, folder / "av2"
        shutil.copytree(av2, self.root, copy_function=shutil.copyfile)
        for path in [self.root, *self.root.rglob("*")]:
            path.chmod(0o755)
        (folder / "configs").mkdir()
        (folder / "configs" / "train_test_split").symlink_to(self.root / "splits")
        self.metric_cache = self.root / "expected" / f"metric_cache_{self.version}"
        (index,) = (self.metric_cache / "metadata").iterdir()
        index.write_text("\n".join(["file_name", *map(str, self.metric_cache.rglob("metric_cache.pkl"))]))

    def python(self, *arguments):
        variables = {
            "OPENSCENE_DATA_ROOT": str(self.root),
            "NUPLAN_MAPS_ROOT": str(self.root / "maps"),
            "NAVSIM_EXP_ROOT": str(self.folder / "exp"),
            "OPENBLAS_CORETYPE": "Haswell",  # NAVSIM's NumPy multiplies wrongly with some newer kernels
        }
        command = [sys.executable, *map(str, arguments), "worker=sequential"]
        done = subprocess.run(command, env={**os.environ, **variables}, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout + done.stderr

    def run(self, script, *overrides):
        common = ("--config-dir", self.folder / "configs", "agent=dawn_agent", "experiment_name=test")
        return self.python(self.scripts / script, *common, *overrides)

    def score(self, checkpoint, output):
        """Score av2_cached with the devkit, and return its log and its CSV's path."""
        script = {"v1": "run_pdm_score.py", "v2": "run_pdm_score_one_stage.py"}[self.version]
        options = (f"metric_cache_path={self.metric_cache}", f"output_dir={output}", "train_test_split=av2_cached")
        log = self.run(script, f"agent.checkpoint_path={checkpoint}", *options)
        (table,) = output.glob("*.csv")
        return log, table


@pytest.fixture
def devkit(av2, tmp_path):
    return Devkit(av2, tmp_path)


@pytest.fixture
def checkpoint(tmp_path):
    path = tmp_path / "tiny.safetensors"
    Planner.untrained("tiny", "cpu").save(path)
    return path
