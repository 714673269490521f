import numpy as np
import pytest

import marl
from marl.core.curriculum import Curriculum
from marl.core.errors import SettingError
from marl.core.packing import pack, unpack
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.team import Observation, Outcome, TeamEnv


def draws(sampler, seed=1):
    curriculum = Curriculum({"x": sampler}, seed)
    return np.array([curriculum.values(t)["x"] for t in range(1000)])


def test_samplers_draw_from_their_distributions_and_repeat_with_the_seed():
    uniform = draws({"uniform": [2, 4]})
    assert 2 <= uniform.min() < 2.05 and 3.95 < uniform.max() <= 4
    gaussian = draws({"gaussian": [5, 2]})
    assert (gaussian.mean(), gaussian.std()) == pytest.approx((5, 2), abs=0.2)
    ranges = draws({"ranges": [[0, 1], [7, 10]]})
    assert (ranges < 1).mean() == pytest.approx(0.25, abs=0.05) == (ranges < 7).mean()
    assert (uniform == draws({"uniform": [2, 4]})).all()
    assert (uniform != draws({"uniform": [2, 4]}, seed=2)).all()
    assert (draws({"uniform": [0, 1], "seed": 3}) == draws({"uniform": [0, 1], "seed": 3}, 2)).all()


def test_agents_returns_are_smoothed_and_must_exceed_the_threshold():
    gate = {"until_agent_return": 3, "agent_episodes": 2, "smoothing": 0.25}
    given = {"x": [{"value": 1, **gate}, {"value": 2, "name": "hard"}]}
    first = Curriculum(given)
    assert first.advance(1, [99], [0, 0, 4]) == []  # means of 0 and 2, so 1.5
    resumed = Curriculum(given)
    resumed.load_state_dict(unpack(pack(first.state_dict())))
    assert resumed.advance(2, [], [3]) == []  # 0.25 * 1.5 + 0.75 * 3.5 is just 3
    assert resumed.advance(3, [], [3.2]) == ["At step 3, x moves on to hard."]


def test_progress_waits_for_enough_episodes_of_its_own_behaviour():
    gate = {"until_progress": 0.5, "agent_episodes": 2, "behaviour": "A"}
    curriculum = Curriculum({"x": [{"value": 1, **gate}, {"value": 2, **gate}, {"value": 3}]})
    levels = []
    for t_env, own, name in [(50, [0, 0], "A"), (60, [], "B"), (51, [], "A"), (90, [0], "A")]:
        curriculum.advance(t_env, [], own, t_env / 100, name)
        levels.append(curriculum.values(t_env)["x"])
    assert levels == [1, 1, 2, 2]


def test_a_sampler_and_a_reset_reach_other_processes():
    lessons = [{"value": 1, "until_t_env": 5, "reset": True}, {"value": 1}]
    curriculum = Curriculum({"x": lessons, "y": {"gaussian": [0, 1]}})
    before = curriculum.values(5)
    curriculum.advance(5, [])
    sent = unpack(pack(curriculum.values(5)))
    assert sent == curriculum.values(5) != before
    assert (sent["x"].resets, sent["y"].sampler[:2]) == (1, ("gaussian", (0, 1)))


@pytest.mark.parametrize(
    "value",
    [
        {"uniform": [2, 1]},
        {"uniform": "12"},
        {"gaussian": [0, -1]},
        {"ranges": []},
        {"uniform": [0, 1], "gaussian": [0, 1]},
        [{"value": 1, "until_progress": 0.5, "reset": "maybe"}, {"value": 2}],
    ],
)
def test_a_malformed_sampler_or_lesson_is_refused(value):
    with pytest.raises(SettingError, match=r"env_parameters\.x"):
        Curriculum({"x": value})


def test_a_run_follows_the_lessons_of_a_trainer_file(tmp_path):
    class Paid(TeamEnv):
        spec = EnvSpec(2, (Sensor("obs", (1,)),), ActionSpec((2,)))

        def set_parameters(self, parameters):
            self.pay = parameters["pay"]

        def reset(self, seed):
            return Observation([[1], [1]])

        def step(self, actions):
            return self.reset(0), Outcome(rewards=[self.pay] * 2, terminated=True)

    (tmp_path / "paid.yaml").write_text("""
        behaviors:
          Paid: {max_steps: 400, summary_freq: 40, hyperparameters: {buffer_size: 40}}
        environment_parameters:
          pay:
            curriculum:
              - name: first
                value: 1
                completion_criteria: {behavior: Paid, measure: progress, threshold: 0.25}
              - name: second
                value: 2
                completion_criteria: {behavior: Paid, threshold: 1.5, min_lesson_length: 80}
              - name: third
                value: 3
                completion_criteria: {behavior: Paid, threshold: 3.5}
              - {name: never, value: 4}
    """)
    quiet = {"local_results_path": tmp_path, "use_tensorboard": False, "scene_defaults": False}
    run = marl.train(tmp_path / "paid.yaml", Paid, seed=1, batch_size_run=2, **quiet)
    paid = dict(run.curves["env_parameter_pay"])
    assert [paid[t] for t in (40, 60, 80, 100, 200)] == [1, 2, 2, 3, 3]
