"""Interrupted runs end in the CSVs of an unbroken one, and no run mixes with another."""

import errno
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from dawn_agent.runs import agents, folder


class Interrupting:
    """Stands in for the human agent's planning, counts its scenes, and raises at one of them."""

    def __init__(self, monkeypatch):
        self.calls, self.stop_at, plan = 0, None, agents.Human.plan

        def counted(agent, clip):
            self.calls += 1
            if self.calls == self.stop_at:
                raise KeyboardInterrupt
            return plan(agent, clip)

        monkeypatch.setattr(agents.Human, "plan", counted)
        monkeypatch.setattr(agents.Human, "batch_size", 10)


def test_ctrl_c_keeps_the_finished_batches(evaluate, monkeypatch):
    unbroken, human = evaluate("agent=human_agent", into="unbroken"), Interrupting(monkeypatch)
    human.stop_at = 25
    assert evaluate("agent=human_agent").status == 130
    assert evaluate("agent=human_agent").csvs() == unbroken.csvs()
    assert human.calls == 25 + 20
    assert evaluate("agent=human_agent").csvs() == unbroken.csvs()
    assert human.calls == 25 + 20


def test_a_killed_driver(evaluate, arguments):
    code = """if True:
        import os, sys
        from dawn_agent import cli
        from dawn_agent.runs import agents, folder
        folder._SAVE_EVERY, agents.Human.batch_size, plan, seen = 0, 10, agents.Human.plan, []
        def dying(agent, clip):
            seen.append(clip)
            return os.kill(os.getpid(), 9) if len(seen) > 25 else plan(agent, clip)
        agents.Human.plan = dying
        cli.main(sys.argv[1:])
    """
    assert subprocess.run([sys.executable, "-c", code, *arguments("agent=human_agent")]).returncode == -signal.SIGKILL
    unbroken = evaluate("agent=human_agent", into="unbroken")
    first, _ = (unbroken.folder.parent / "run" / "unfinished_plans").glob("*.npz")
    first.write_bytes(first.read_bytes()[:100])
    assert evaluate("agent=human_agent").csvs() == unbroken.csvs()


@pytest.mark.parametrize("writes", [0, 20, *range(44, 56, 2)])
def test_a_full_disk(evaluate, monkeypatch, tmp_path, writes):
    unbroken, left, replace = evaluate(into="unbroken"), [writes], os.replace

    def until_full(scratch, target):
        if str(target).startswith(str(tmp_path)):
            left[0] -= 1
            if left[0] < 0:
                raise OSError(errno.ENOSPC, "No space left on device", str(target))
        replace(scratch, target)

    with monkeypatch.context() as patched:
        patched.setattr("os.replace", until_full)
        run = evaluate(f"cache_dir={tmp_path / 'cache'}")
    assert (run.status == 1 and "No space left" in run.err) or left[0] >= 0
    assert not list(tmp_path.rglob("*.partial*"))
    assert evaluate(f"cache_dir={tmp_path / 'cache'}").csvs() == unbroken.csvs()


def test_another_protocol_joins_a_finished_run(evaluate, monkeypatch):
    both = evaluate("agent=human_agent", into="both")
    evaluate("agent=human_agent", "protocol=v1")
    human = Interrupting(monkeypatch)
    assert evaluate(f"plans={both.folder.parent / 'run' / 'plans.npz'}", "protocol=v2").csvs() == both.csvs()
    assert evaluate("agent=human_agent", "protocol=v2").csvs() == both.csvs()
    assert human.calls == 0


@pytest.mark.parametrize(
    ("other", "difference"), [("agent=human_agent", "agent"), ("train_test_split.scene_filter.max_scenes=7", "scenes")]
)
def test_another_agent_or_split_is_refused(evaluate, other, difference):
    before = evaluate().csvs()
    run = evaluate(other)
    assert (run.status, run.csvs()) == (1, before)
    assert f"differs in {difference}" in run.err


def test_other_weights_or_switches_are_refused(evaluate, dawn_options, tmp_path):
    from dawn_agent import Planner

    few = (*dawn_options, "train_test_split.scene_filter.max_scenes=2")
    Planner.untrained("tiny", "cpu", seed=1).save(tmp_path / "other.safetensors")
    assert evaluate(*few).status == 0
    assert "weights_hash" in evaluate(*few, f"agent.checkpoint_path={tmp_path / 'other.safetensors'}").err
    assert "rounds (2, now 1)" in evaluate(*few, "agent.rounds=1").err


def test_changed_plans_are_refused(evaluate, tmp_path):
    own = evaluate().folder / "plans.npz"
    copy = shutil.copy(own, tmp_path / "copy.npz")
    assert evaluate(f"plans={copy}", into="scored").status == 0
    stored = dict(np.load(own))
    for file in (own, copy):
        np.savez(file, **stored | {"plans": stored["plans"] * 2})
    assert "was changed after its run" in evaluate().err
    assert "plans_digest" in evaluate(f"plans={copy}", into="scored").err


def test_a_users_own_files_are_not_overwritten(evaluate, tmp_path):
    (tmp_path / "run").mkdir()
    mine = shutil.copy(evaluate(into="first").folder / "plans.npz", tmp_path / "run")
    assert "is not a run folder, but holds plans.npz" in evaluate(f"plans={mine}").err


def test_two_runs_into_one_folder(evaluate, tmp_path):
    with folder.locked(tmp_path / "run"):
        assert "Another run is writing" in evaluate().err
    assert evaluate().status == 0
