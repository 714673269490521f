from dataclasses import replace

import numpy as np
import pytest

from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.wrappers import ActionRepeat, Frames
from tests.envs.playing import COUNTER, Counter, assert_same_reports, batch, choose, play, team


@pytest.mark.parametrize(("limit", "terminated"), [(3, False), (4, True)])
def test_a_time_limit_truncates_unless_the_task_ends_with_it(limit, terminated):
    env = team(COUNTER, time_limit=limit)
    for _ in range(2):
        env.reset(2)  # terminates at step 4
        outcomes = [env.step(choose(0, 0))[1] for _ in range(limit)]
        assert not any(o.terminated or o.truncated for o in outcomes[:-1])
        assert outcomes[-1].truncated and outcomes[-1].terminated == terminated


def test_repeats_sum_rewards_and_the_limit_counts_the_tasks_own_steps():
    env = team(COUNTER, action_repeat=3, time_limit=5, extra_steps=9)
    env.reset(0)
    observation, outcome = env.step(choose(2, 1))
    assert observation.obs == [[0, 3, 6], [0, 3, 3]] and not outcome.truncated
    assert outcome.team_reward == 1 + 2 + 3 and outcome.rewards.tolist() == [3, 6]
    observation, outcome = env.step(choose(0, 0))
    assert observation.state == [5] and outcome.team_reward == 4 + 5 and outcome.truncated


@pytest.mark.parametrize(
    ("at_start", "later", "steps"),
    [
        ({}, {"avail_actions": [[1, 0, 1], [1, 1, 1]]}, 1),
        ({}, {"avail_actions": [[0, 1, 0], [1, 0, 0]], "alive": [1, 0]}, 4),
        ({"acts": [1, 0]}, {}, 1),
    ],
)
def test_a_repeat_stops_when_a_new_decision_is_needed(at_start, later, steps):
    class Changing(Counter):
        def observe(self):
            return replace(super().observe(), **(later if self.t else at_start))

    env = ActionRepeat(Changing(Counter.Settings(extra_steps=9)), 4)
    env.reset(0)
    assert env.step(choose(1, 1))[0].state == [steps]


def test_frames_stack_oldest_first_and_never_cross_episodes():
    env = team(COUNTER, frame_stack=3)
    assert env.spec == replace(Counter.spec, sensors=(Sensor("obs", (9,)),))
    first = env.reset(7)
    assert env.step(choose(2, 0))[0].obs["obs"][0].tolist() == [7, 0, 0, 7, 0, 0, 7, 1, 2]
    assert env.step(choose(1, 0))[0].obs["obs"][0].tolist() == [7, 0, 0, 7, 1, 2, 7, 2, 3]
    assert first.obs["obs"][0].tolist() == [7, 0, 0] * 3
    assert env.reset(9).obs["obs"][0].tolist() == [9, 0, 0] * 3


def test_images_stack_as_channels_and_stay_bytes():
    spec = EnvSpec(1, (Sensor("obs_eye", (8, 8, 2), "image", "uint8"),), ActionSpec((2,)))
    frames = Frames(spec, 2, n_slots=1)
    frames.fill(0, {"obs_eye": np.full((1, 8, 8, 2), [1, 2])})
    frames.push({"obs_eye": np.full((1, 8, 8, 2), [3, 4])})
    assert frames.spec.sensors == (Sensor("obs_eye", (8, 8, 4), "image", "uint8"),)
    assert frames.stacks["obs_eye"].dtype == np.uint8
    assert frames.stacks["obs_eye"][0, 0, 5, 5].tolist() == [1, 2, 3, 4]


def test_wrapped_copies_restore_and_take_parameters():
    first, second = (batch(COUNTER, 2, action_repeat=2, frame_stack=2, time_limit=3) for _ in "ab")
    rows = play(first, 3)[-1]
    second.restore(first.snapshot())
    assert_same_reports(play(second, 9, 1, rows), play(first, 9, 1, rows))
    first.set_parameters({"bonus": 100})
    assert play(first, 1)[-1].team_reward.max() == 203


def test_a_film_holds_every_repeated_step_and_the_last():
    env, dropped, frames = batch(COUNTER, 2, action_repeat=3, time_limit=5, extra_steps=9), [], []
    assert env.film(1, dropped.append) and env.film(1, frames.append)
    play(env, 3)
    assert [frame.max() for frame in frames] == [0, 1, 2, 3, 4, 5, 0, 1, 2, 3] and not dropped
