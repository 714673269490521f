import numpy as np
import pytest

from marl.core.errors import CheckpointError, EnvError
from marl.core.seeding import EpisodeSeeds
from marl.envs.batched import Batched
from marl.envs.team import Observation, Outcome, numbers_in
from tests.envs.playing import COUNTER, Counter, assert_same_reports, batch, play


def test_ending_rows_come_first_and_hold_the_real_last_observation():
    seeds = iter(EpisodeSeeds(0).take(100).tolist())
    open_seed, endings = {}, set()
    for rows in play(batch(COUNTER, 3), 20):
        n = rows.n_ended
        over = rows.terminated | rows.truncated
        assert over[:n].all() and not over[n:].any() and not rows.first[:n].any()
        assert rows.slot[:n].tolist() == sorted(set(rows.slot[:n].tolist()))
        assert rows.slot[n:].tolist() == [0, 1, 2]
        for row, slot in enumerate(rows.slot.tolist()):
            if rows.first[row]:
                assert slot not in open_seed
                open_seed[slot] = next(seeds)
            seed = open_seed[slot]
            shown, t, _ = rows.view["obs"][row, 0]
            assert shown == seed % 1000 and rows.first[row] == (t == 0)
            assert rows.team_reward[row] == t
            assert rows.rewards[row].tolist() == ([1, 2] if t else [0, 0])
            assert over[row] == (t == 2 + seed % 4)
            if over[row]:
                assert rows.terminated[row] == (seed % 2 == 0) != rows.truncated[row]
                assert rows.info[row] == {"length": t, "won": 1.0}
                endings.add(open_seed.pop(slot) % 2)
    assert endings == {0, 1}


def test_a_dead_agent_reads_zero_and_does_not_act():
    rows = play(batch(COUNTER, 1, extra_steps=5), 3)[-1]
    assert rows.view["alive"].tolist() == rows.view["acts"].tolist() == [[True, False]]
    assert rows.view["obs"][0, 0].any() and not rows.view["obs"][0, 1].any()


@pytest.mark.parametrize("steps", [0, 1, 7])
def test_a_restored_batch_goes_on_as_the_first_does(steps, caplog):
    first, second = batch(COUNTER, 3), batch(COUNTER, 3)
    rows = play(first, steps)[-1]
    second.restore(first.snapshot())
    assert not caplog.text
    np.testing.assert_equal(second.snapshot(), first.snapshot())
    assert_same_reports(play(second, 10, 1, rows), play(first, 10, 1, rows))


def test_restoring_never_steps_past_an_end_that_comes_early(caplog):
    longer, shorter = batch(COUNTER, 2, extra_steps=20), batch(COUNTER, 2)
    rows = play(longer, 15)[-1]
    shorter.restore(longer.snapshot())
    assert "not exact" in caplog.text
    assert play(shorter, 1, rows=rows)[-1].view["state"].tolist() == [[1], [1]]


def test_a_snapshot_of_another_size_is_refused():
    with pytest.raises(CheckpointError, match="2 environments, not 3"):
        batch(COUNTER, 3).restore(batch(COUNTER, 2).snapshot())


FINE = Observation(np.zeros((2, 3)), [0])


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ((Observation(np.zeros(3), [0]), Outcome()), r"'obs' has shape \(3,\).*\(2, 3\)"),
        ((Observation([[0, 0, 0], [0]], [0]), Outcome()), "'obs' is ragged"),
        ((Observation([["a"] * 3] * 2, [0]), Outcome()), "'obs' must hold numbers"),
        ((Observation(np.zeros((2, 3))), Outcome()), "'state' is missing"),
        ((Observation(np.zeros((2, 3)), [0], [1, 1, 1]), Outcome()), "'avail_actions' has shape"),
        ((FINE, Outcome(rewards=1.0)), "'rewards' has shape"),
        ((FINE, Outcome([1.0, 2.0])), "'team_reward' has shape"),
        ((np.zeros((2, 3)), Outcome()), "Expected a marl.Observation"),
        ((FINE, 1.0), "Expected a marl.Outcome"),
        ((FINE, 1.0, False, False, {}), "step must return"),
    ],
)
def test_a_wrong_answer_is_named(result, message):
    class Wrong(Counter):
        def step(self, actions):
            return result

    with pytest.raises(EnvError, match=message):
        play(Batched(lambda: Wrong(None), 1), 1)


def test_copies_are_closed_once_even_if_a_later_one_fails_to_start():
    made, closed = [], []

    class Fragile(Counter):
        def __init__(self):
            if len(made) == 4:
                raise OSError("no room")
            made.append(self)

        def close(self):
            closed.append(made.index(self))

    with Batched(Fragile, 2) as env:
        env.close()
    with pytest.raises(OSError, match="no room"):
        Batched(Fragile, 3)
    assert sorted(closed) == [0, 1, 2, 3]


def test_only_numbers_are_logged_and_agents_are_averaged():
    info = {"a": 1, "b": np.array([2.0]), "c": None, "d": np.ones(2), "e": {}, "f": np.str_("x")}
    assert numbers_in(info) == {"a": 1.0, "b": 2.0}
    assert numbers_in([{"a": 1}, {"a": 3, "b": True}, None]) == {"a": 2.0, "b": 1.0}
