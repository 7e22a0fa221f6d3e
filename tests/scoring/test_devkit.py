"""Freshly drawn plans against the live devkit. DAWN_DEVKIT_SCENES sets the scenes of each data set, 100 plans each."""

import os

import numpy as np
import pytest

from benchmarks.probes import KINDS, probes
from dawn_agent import Scorer
from dawn_agent.scoring.protocols import PROTOCOLS, V2
from dawn_agent.scoring.rating import rate
from dawn_agent.scoring.reactive import reacting
from dawn_agent.town.generate import write_town

pytestmark = pytest.mark.devkit
SCENES, SEED = int(os.environ.get("DAWN_DEVKIT_SCENES", 2)), int(os.environ.get("DAWN_DEVKIT_SEED", 0))
PLANS = 100


@pytest.fixture(params=["av2", "town"])
def scorer(request, tmp_path):
    if request.param == "av2":
        return Scorer("av2", request.getfixturevalue("av2"), tmp_path / "cache")
    write_town(tmp_path / "town", 100 + SEED, {"test": 2 * SCENES + 8})
    return Scorer("town_test", tmp_path / "town", tmp_path / "cache")


def mismatches(token, theirs, ours, rows):
    return [
        (token, int(row), KINDS[row % len(KINDS)], metric, float(column[index]), float(ours[metric][row]))
        for metric, column in theirs.items()
        for index, row in enumerate(rows)
        if not abs(column[index] - ours[metric][row]) <= 1e-5
    ]


def test_fresh_plans_score_as_in_the_devkit(scorer, tmp_path):
    from benchmarks.devkit_peer import VERSION, Peer

    peer, rng, wrong = Peer(scorer.dataset.locations.maps_root, tmp_path), np.random.default_rng(SEED), []
    failing = set()
    for turn, token in enumerate(rng.choice(scorer.tokens, SCENES, replace=False).tolist()):
        clip = scorer.dataset.by_token[token]
        scene, file = scorer.scenes(clip), peer.prepare(peer.scenario(clip))
        reference = [state.rear_axle.serialize() for state in peer.load(file).trajectory.get_sampled_trajectory()]
        if (error := np.abs(scene.references[VERSION.name] - reference)[:, :2].max()) > 1e-3:
            wrong.append((token, "reference", error))
        plans, row = probes(clip, scene, PLANS, rng), turn % len(KINDS)
        ours = scorer.score(token, plans, VERSION.name)
        failing |= {metric for metric, column in ours.items() if (column < 1).any()}
        wrong += mismatches(token, peer.each_alone(file, plans), ours, range(PLANS))
        wrong += mismatches(token, {m: [v] for m, v in peer.alone(file, plans[row]).items()}, ours, [row])
        if VERSION.name == "v2" and turn % 2 == 0:  # the devkit takes seconds for one reactive plan
            row = turn // 2 % 5
            theirs = {metric: [value] for metric, value in peer.alone(file, plans[row], reactive=True).items()}
            wrong += mismatches(
                f"{token} reactive", theirs, scorer.score(token, plans[: row + 1], "v2_reactive"), [row]
            )
    print(*wrong, sep="\n")
    assert len(failing) >= 5
    assert not wrong


def test_idm_vehicles_drive_as_in_the_devkit(scorer, tmp_path):
    from benchmarks.devkit_peer import VERSION, Peer

    if VERSION is not V2:
        pytest.skip("v1.1 has no reactive traffic")
    peer, rng, errors = Peer(scorer.dataset.locations.maps_root, tmp_path), np.random.default_rng(SEED), []
    for turn, token in enumerate(rng.choice(scorer.tokens, max(1, SCENES // 10), replace=False).tolist()):
        clip = scorer.dataset.by_token[token]
        scene = scorer.scenes(clip)
        states = rate(scene, probes(clip, scene, 5, rng), 0.5, [PROTOCOLS["v2"]])[1][turn % 5]
        boxes = reacting(scene, scene.logged(V2), states).boxes
        ours = {(scene.tracks.names[t], step): boxes[t, step, :2] for t, step in np.argwhere(~np.isnan(boxes[..., 0]))}
        theirs = peer.reacting(peer.prepare(peer.scenario(clip)), np.pad(states[:, :7], ((0, 0), (0, 4))))
        assert set(ours) == set(theirs)
        errors += [np.abs(ours[key] - theirs[key]).max() for key in ours]
    print(f"largest of {len(errors)} differences: {max(errors):.2g} m")
    assert max(errors) < 0.02
