"""What every built-in task promises."""

import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest

from marl.core.errors import CheckpointError, EnvError
from marl.core.seeding import EpisodeSeeds
from marl.envs.contract import Actions
from marl.envs.random_play import random_actions
from tests.envs.playing import assert_same_reports, batch, play

TASKS = {
    "two_step": ("two_step", {}),
    "matrix": ("matrix", {}),
    "3m": ("skirmish", {}),
    "MMM": ("skirmish", {"map_name": "MMM"}),
    "foraging": ("foraging", {"key": "Foraging-5x5-3p-2f"}),
    "spread": ("spread", {}),
    "continuous spread": ("spread", {"continuous_actions": True}),
    "warehouse": ("warehouse", {"key": "rware-tiny-4ag"}),
}


@pytest.fixture(params=TASKS)
def make(request):
    name, settings = TASKS[request.param]
    return lambda n_copies: batch(name, n_copies, **settings)


def legal_actions(spec, rows, rng):
    return random_actions(spec.actions, rows.view["avail_actions"][rows.n_ended :], rng)


def test_rows_follow_the_contract(make):
    env = make(3)
    reports = play(env, 510)
    assert any(rows.n_ended for rows in reports)
    for rows in reports:
        layout = {name: (array.shape[1:], array.dtype.name) for name, array in rows.view.items()}
        assert layout == env.spec.view_layout()
        assert {len(array) for array in rows.view.values()} == {len(rows)}
        assert rows.rewards.dtype == rows.team_reward.dtype == np.float32
        assert (rows.terminated ^ rows.truncated).tolist() == [True] * rows.n_ended + [False] * 3
        assert not rows.rewards[rows.first].any() and not rows.team_reward[rows.first].any()
        assert not rows.view["obs"][~rows.view["alive"]].any()


def test_a_restored_snapshot_goes_on_exactly(make):
    env, other = make(3), make(3)
    rows = play(env, 7)[-1]
    snapshot = env.snapshot()
    unbroken = play(env, 510, seed=1, rows=rows)
    other.restore(snapshot)
    assert_same_reports(play(other, 510, seed=1, rows=rows), unbroken)


def test_a_snapshot_of_other_copies_is_refused(make):
    with pytest.raises(CheckpointError, match="number of copies"):
        make(3).restore(make(1).snapshot())


def test_an_episode_depends_on_its_seed_alone(make):
    used, fresh = make(3), make(1)
    play(used, 13)
    rows = used.reset(EpisodeSeeds(5))
    alone = fresh.reset(EpisodeSeeds(5, count=2))
    rng = np.random.default_rng(0)
    while not alone.n_ended:
        for name, array in alone.view.items():
            np.testing.assert_array_equal(rows.view[name][-1], array[0])
        actions = legal_actions(used.spec, rows, rng)
        rows, alone = used.step(actions), fresh.step(Actions(*(part[2:] for part in actions)))
    assert 2 in rows.slot[: rows.n_ended]


def test_a_step_leaves_the_actions_and_earlier_rows_alone(make):
    env = make(2)
    rows = env.reset(EpisodeSeeds(0))
    actions = legal_actions(env.spec, rows, np.random.default_rng(0))
    kept_rows, kept_actions = deepcopy((rows, actions))
    env.step(actions)
    assert_same_reports([rows], [kept_rows])
    np.testing.assert_equal(actions, kept_actions)


def test_actions_of_the_wrong_shape_are_refused(make):
    env = make(2)
    actions = legal_actions(env.spec, env.reset(EpisodeSeeds(0)), np.random.default_rng(0))
    with pytest.raises(EnvError, match="actions of shape"):
        env.step(Actions(*(part[:1] for part in actions)))


def test_it_draws_an_rgb_picture(make):
    env = make(2)
    play(env, 8)
    picture = env.render(1)
    assert picture.dtype == np.uint8 and picture.shape[2] == 3
    assert picture.shape[0] % 2 == picture.shape[1] % 2 == 0
    assert picture.std(axis=(0, 1)).min() > 5


def test_no_task_imports_torch_or_a_reference_package():
    code = (
        "import sys, marl.tasks.games, marl.tasks.skirmish, marl.tasks.foraging, "
        "marl.tasks.spread, "
        "marl.tasks.warehouse; print({'torch', 'lbforaging', 'rware', 'mpe2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
