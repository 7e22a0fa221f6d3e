"""Runs shards in this process or on Ray. No other module imports Ray."""

from __future__ import annotations

import logging
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from dawn_agent.errors import DawnError
from dawn_agent.runs.resources import worker_count

Job = TypeVar("Job")
Result = TypeVar("Result")
_WORTH_RAY = 15.0  # s of work left, several times what starting Ray costs
_RETRIES = 5  # of a shard whose worker or node died
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def run_shards(
    work: Callable[[Job], Result], jobs: Iterable[Job], count: int, worker: Mapping[str, Any]
) -> Iterator[Result]:
    """The results of `count` jobs, in any order. Jobs are drawn only as needed, so making them overlaps the work.

    `worker` is a config of navsim_configs/worker.
    """
    workers = worker.get("threads_per_node") or worker.get("max_workers") or worker_count()
    if not isinstance(workers, int) or workers < 1:
        raise DawnError(f"The number of workers must be a whole number above zero, not {workers!r}.")
    jobs, spent, address = iter(jobs), 0.0, worker.get("address")
    if worker["ray"] != "always" and not address:
        for done, job in enumerate(jobs, 1):
            start = time.perf_counter()
            result = work(job)
            spent += time.perf_counter() - start
            yield result
            if worker["ray"] == "if_worth_it" and workers > 1 and spent / done * (count - done) > _WORTH_RAY:
                break
        else:
            return
    with _joined(address) if address else _local(workers) as ray:
        yield from _on_ray(ray, work, jobs)


def _on_ray(ray: Any, work: Callable[[Job], Result], jobs: Iterator[Job]) -> Iterator[Result]:
    task = ray.remote(max_retries=_RETRIES)(_call)
    pending: list[Any] = []

    def collect(most_left: int) -> Iterator[Result]:
        while pending:
            ready, _ = ray.wait(pending, timeout=0 if len(pending) <= most_left else None)
            if not ready:
                return
            pending.remove(ready[0])
            yield ray.get(ready[0])

    try:
        for job in jobs:
            pending.append(task.remote(work, job))
            yield from collect(4 * int(ray.cluster_resources().get("CPU", 1)))
        yield from collect(0)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise DawnError(f"Ray could not finish a shard. Finished work is kept; try fewer workers. {error}") from error


def _call(work: Callable[[Job], Result], job: Job) -> Result:
    return work(job)


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def _local(workers: int) -> Iterator[Any]:
    """A Ray of our own, which listens on and contacts loopback only.

    Left alone, Ray binds the outward address, and asks cloud metadata addresses where it runs unless it finds a
    cluster's config in the home folder.
    """
    settings = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # read on import; it means loopback on Linux too
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    }
    # Ray's sockets go in its folder, and a socket's path has at most 107 bytes.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as scratch, _environment(**settings):
        import ray

        Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
        environment = {"env_vars": {"HOME": str(Path.home()), **_ONE_THREAD}}
        try:
            with _environment(HOME=scratch):
                ray.init(
                    address="local",
                    num_cpus=workers,
                    num_gpus=0,
                    object_store_memory=256 << 20,
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    runtime_env=environment,
                    _temp_dir=scratch,
                )
            yield ray
        finally:
            ray.shutdown()


@contextmanager
def _joined(address: str) -> Iterator[Any]:
    """The user's cluster, with the user's own token. Its nodes need this package, and the data at the same paths."""
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, runtime_env={"env_vars": _ONE_THREAD})
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise DawnError(f"Cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield ray
    finally:
        ray.shutdown()
