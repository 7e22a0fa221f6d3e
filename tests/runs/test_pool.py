"""Ray gives what one process gives, survives deaths, and stays on this machine."""

import contextlib
import ipaddress
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from dawn_agent.data.locations import user_cache
from dawn_agent.runs import pool, resources

# Runs `dawn evaluate` in shards of eight. The first worker to take a shard after MARK exists dies, or waits to.
PROGRAM = """if True:
    import os, pathlib, sys, time
    from dawn_agent import cli
    from dawn_agent.runs import navsim_benchmark, planning
    planning._MOST, mark, fate, work = 8, pathlib.Path(sys.argv[1]), sys.argv[2], navsim_benchmark.score_shard
    def fated(shard):
        if fate == "worker" or os.environ.get("DOOMED"):
            try:
                mark.touch(exist_ok=False)
                os.kill(os.getpid(), 9) if fate == "worker" else time.sleep(300)
            except FileExistsError:
                pass
        return work(shard)
    navsim_benchmark.score_shard = fated
    sys.exit(cli.main(sys.argv[3:]))
"""


def is_loopback(address):
    address = ipaddress.ip_address(address)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def sockets_of(process):
    """What a process and its descendants listen on or are connected to."""
    found = set()
    for member in [process, *process.children(recursive=True)]:
        try:
            for link in member.net_connections():
                found |= (
                    {link.laddr.ip} if link.status == psutil.CONN_LISTEN else {link.raddr.ip} if link.raddr else set()
                )
        except psutil.NoSuchProcess:
            continue
    return found


def csvs(folder):
    return {file.name: file.read_bytes() for file in folder.glob("*.csv")}


def test_ray_survives_a_killed_worker_and_keeps_to_loopback(evaluate, arguments, tmp_path):
    expected, mark = evaluate(into="sequential").csvs(), tmp_path / "mark"
    options = arguments("worker=ray_distributed_no_torch", "worker.threads_per_node=2")
    process, addresses, family = psutil.Popen([sys.executable, "-c", PROGRAM, mark, "worker", *options]), set(), set()
    while process.poll() is None:
        addresses |= sockets_of(process)
        family |= set(process.children(recursive=True))
        time.sleep(0.2)
    assert (process.returncode, mark.exists()) == (0, True)
    assert csvs(tmp_path / "run") == expected
    assert addresses
    assert all(map(is_loopback, addresses))
    assert not [p for p in psutil.wait_procs(family, timeout=10)[1] if p.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.slow
def test_ray_does_not_even_try_another_address(arguments, tmp_path):
    if not (shutil.which("strace") and shutil.which("ip")) or subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("needs strace, ip and an empty network namespace")
    trace = ["strace", "-fqq", "--seccomp-bpf", "-e", "trace=connect,sendto", "-o", tmp_path / "trace"]
    command = [*trace, sys.executable, "-m", "dawn_agent", *arguments("worker=ray_distributed")]
    subprocess.run(["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *command], check=True)
    tried = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', (tmp_path / "trace").read_text())
    assert tried
    assert all(map(is_loopback, tried))


@pytest.fixture
def cluster():
    """Two nodes on loopback, set up as `pool` sets up its own. A line on its input kills the second."""
    code = """if True:
        import os, sys
        from ray.cluster_utils import Cluster
        node = {"num_cpus": 1, "object_store_memory": 100 << 20}
        cluster = Cluster(True, head_node_args={**node, "include_dashboard": False})
        os.environ["DOOMED"] = "1"
        doomed = cluster.add_node(**node)
        print("at", cluster.address, flush=True)
        for _ in sys.stdin:
            cluster.remove_node(doomed, allow_graceful=False)
        cluster.shutdown()
    """
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = os.environ | {
            "XDG_CACHE_HOME": str(user_cache().parent),
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", code], env=environment, **pipes) as nodes:
            yield next(line.split()[1] for line in nodes.stdout if line.startswith("at ")), environment, nodes.stdin


def test_joining_a_cluster_of_which_a_node_dies(evaluate, arguments, cluster, tmp_path):
    (address, environment, switch), mark = cluster, tmp_path / "mark"
    expected = evaluate(into="sequential").csvs()
    command = [sys.executable, "-c", PROGRAM, mark, "node", *arguments("worker=auto", f"worker.address={address}")]
    process = subprocess.Popen(command, env=environment)
    while process.poll() is None and not mark.exists():
        time.sleep(0.1)
    print(file=switch, flush=True)
    assert (process.wait(timeout=200), mark.exists()) == (0, True)
    assert csvs(tmp_path / "run") == expected


@pytest.mark.parametrize(("seconds", "starts"), [(0.01, False), (5.0, True)])
def test_ray_starts_only_when_it_pays(monkeypatch, seconds, starts):
    clock, started = [0.0], []

    def work(job):
        clock[0] += seconds
        return job

    monkeypatch.setattr(pool.time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(pool, "_local", lambda workers: started.append(workers) or contextlib.nullcontext())
    monkeypatch.setattr(pool, "_on_ray", lambda ray, work, jobs: map(work, jobs))
    assert list(pool.run_shards(work, range(10), 10, {"ray": "if_worth_it", "max_workers": 3})) == list(range(10))
    assert started == [3] * starts


@pytest.mark.parametrize(
    ("files", "variables", "workers"),
    [
        ({}, {}, 16),
        ({}, {"SLURM_CPUS_PER_TASK": "6", "SLURM_CPUS_ON_NODE": "12"}, 6),
        ({}, {"SLURM_MEM_PER_NODE": "8192"}, 4),
        ({"job/cpu.max": "max 100000", "job/memory.max": "max"}, {}, 16),
        ({"job/step/cpu.max": "350000 100000"}, {}, 3),
        ({"job/memory.max": str(10 << 30)}, {}, 5),
        ({"cpu.max": "50000 100000"}, {}, 1),
        ({"cpu,cpuacct/old/cpu.cfs_quota_us": "200000", "cpu,cpuacct/old/cpu.cfs_period_us": "100000"}, {}, 2),
        ({"cpu,cpuacct/old/cpu.cfs_quota_us": "-1", "cpu,cpuacct/old/cpu.cfs_period_us": "100000"}, {}, 16),
    ],
)
def test_the_pools_size(monkeypatch, tmp_path, files, variables, workers):
    for name, text in {**files, "membership": "0::/job/step\n3:cpu,cpuacct:/old\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    memory = psutil.virtual_memory()._replace(available=64 << 30)
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    assert resources.worker_count(tmp_path, tmp_path / "membership") == workers
