"""Each fault is planted in an environment that is otherwise sound."""

from dataclasses import replace

import numpy as np
import pytest

from marl.envs.batched import Batched
from marl.envs.check import check_env
from marl.envs.team import Outcome
from tests.envs.playing import COUNTER, Counter, batch

SETTINGS = Counter.Settings()


def findings(kind, n_copies=3, batch_kind=Batched):
    report = check_env(batch_kind(lambda: kind(SETTINGS), n_copies), steps=40)
    return report.faults, report.warnings


def showing(**changes):
    class Planted(Counter):
        def observe(self):
            return replace(super().observe(), **changes) if self.t == 1 else super().observe()

    return Planted


def test_a_sound_environment_has_no_findings_and_its_episodes_are_counted():
    report = check_env(batch(COUNTER, 3), steps=40)
    assert not report.faults and not report.warnings
    assert set(report.lengths) == {2, 3, 4, 5} and 0 < report.n_truncated < len(report.lengths)
    assert report.returns == [n * (n + 1) / 2 + 3 * n for n in report.lengths]
    assert report.info_keys == {"length", "won"} and report.steps == 39 * 3


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("skirmish", {}),
        ("gym", {"key": "lbforaging:Foraging-5x5-2p-1f-v3"}),
        ("pettingzoo", {"key": "mpe2.simple_spread_v4"}),
    ],
)
def test_real_environments_pass(name, settings):
    with batch(name, 2, **settings) as env:
        report = check_env(env, steps=60, seconds=np.inf)
    assert not report.faults and not report.warnings and report.lengths


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"obs": np.zeros((2, 4))}, "contract", "'obs' has shape (2, 4)"),
        ({"obs": np.full((2, 3), np.nan)}, "not finite: obs", "first at step 1"),
        ({"state": [np.inf]}, "not finite: state", "NaN or infinity"),
        ({"avail_actions": [[1, 1, 1], [0, 0, 0]]}, "empty mask", "Agent 1"),
    ],
)
def test_a_wrong_observation_is_reported(changes, kind, message):
    faults, _ = findings(showing(**changes))
    assert list(faults) == [kind] and message in faults[kind]


def test_an_agent_that_does_not_act_needs_no_mask():
    assert findings(showing(avail_actions=[[1, 1, 1], [0, 0, 0]], acts=[1, 0])) == ({}, {})


class IgnoresSeed(Counter):
    resets = 0

    def reset(self, seed):
        self.resets += 1
        return super().reset(self.resets)


class SharesArray(Counter):
    shared = np.zeros(2)

    def reset(self, seed):
        observation = super().reset(seed)
        self.total = self.shared
        self.total[:] = 0
        return observation


class NanReward(Counter):
    bonus = np.nan


class OneStart(Counter):
    def reset(self, seed):
        return super().reset(0)


class Endless(Counter):
    def step(self, actions):
        return super().step(actions)[0], Outcome()


@pytest.mark.parametrize(
    ("kind", "faults", "warnings"),
    [
        (IgnoresSeed, {"seed"}, set()),
        (type("Admits", (IgnoresSeed,), {"repeatable": False}), set(), {"seed"}),
        (SharesArray, {"shared buffer"}, set()),
        (NanReward, {"not finite: team_reward"}, set()),
        (OneStart, set(), {"same start", "time limit"}),
        (Endless, set(), {"no ending"}),
    ],
)
def test_faults_across_steps_are_reported(kind, faults, warnings):
    assert tuple(map(set, findings(kind))) == (faults, warnings)


def overwrite_last_observation(rows, actions):
    for row, slot in enumerate(rows.slot[: rows.n_ended]):
        rows.view["obs"][row] = rows.view["obs"][rows.n_ended + slot]
        rows.view["alive"][row] = True


@pytest.mark.parametrize(
    ("spoil", "kind"),
    [
        (overwrite_last_observation, "reused buffer"),
        (lambda rows, _: rows.view.update(obs=rows.view["obs"].astype(float)), "contract"),
        (lambda rows, _: rows.view.pop("acts"), "contract"),
        (lambda rows, _: setattr(rows, "slot", rows.slot[::-1]), "order"),
        (lambda rows, _: setattr(rows, "info", ()), "contract"),
        (lambda rows, _: setattr(rows, "first", rows.first & False), "order"),
        (lambda rows, _: setattr(rows, "truncated", rows.truncated | rows.terminated), "ending"),
        (lambda rows, _: rows.view["acts"].fill(True), "dead agent"),
        (lambda rows, _: rows.view["obs"].__iadd__(1), "dead agent"),
        (lambda rows, _: rows.rewards.fill(1), "first reward"),
        (lambda rows, _: [info.update(won=np.nan) for info in rows.info], "not finite: info won"),
        (lambda _, actions: actions.discrete.fill(0), "actions"),
    ],
)
def test_faults_of_a_batch_are_reported(spoil, kind):
    class Spoiled(Batched):
        def step(self, actions):
            rows = super().step(actions)
            spoil(rows, actions)
            return rows

    assert list(findings(Counter, batch_kind=Spoiled)[0]) == [kind]


def test_a_snapshot_that_forgets_is_reported():
    class Forgets(Batched):
        def load_world(self, world):
            pass

    assert list(findings(Counter, batch_kind=Forgets)[0]) == ["snapshot"]
