import pytest

from marl.core.curriculum import Curriculum
from marl.core.errors import SettingError
from marl.core.memory import control_group_limits
from marl.core.schedules import Schedule


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("linear", [3, 2.8, 2.6, 2, 1, 1]),
        ("exponential", [3, 2.25446, 1.78406, 1 + 2 / 11, 1, 1]),
        ("sinusoidal", [3, 1, 2.6, 1, 1, 1]),
    ],
)
def test_schedules(shape, expected):
    schedule = Schedule(3, 1, 100, shape)
    assert [schedule(t) for t in (0, 10, 20, 50, 100, 500)] == pytest.approx(expected, abs=1e-4)


LESSONS = [
    {"value": 1, "until_return": 5, "episodes": 3},
    {"value": 2, "until_t_env": 100},
    {"value": 3},
]


def test_a_curriculum_follows_schedules_and_gates_and_survives_a_checkpoint():
    given = {"fixed": 4, "ramp": {"start": 0, "finish": 1, "steps": 10}, "level": LESSONS}
    first = Curriculum(given)
    assert first.values(5) == {"fixed": 4, "ramp": 0.5, "level": 1}
    first.advance(10, [9, 9])  # too few episodes to tell
    assert first.values(10)["level"] == 1

    resumed, levels = Curriculum(given), []
    resumed.load_state_dict(first.state_dict())
    for t_env, returns in [(20, [0]), (99, [9, 9, 9]), (100, []), (900, [0, 0, 0])]:
        resumed.advance(t_env, returns)
        levels.append(resumed.values(t_env)["level"])
    assert levels == [2, 2, 3, 3]


@pytest.mark.parametrize("value", ["high", {"start": 1}, [], [{"value": 1}, {"value": 2}], [3]])
def test_a_malformed_parameter_is_refused(value):
    with pytest.raises(SettingError, match=r"env_parameters\.gravity"):
        Curriculum({"gravity": value})


def test_memory_limits_of_both_cgroup_versions_and_of_parent_groups(tmp_path):
    files = {
        "cgroup": "0::/job/step\n5:memory:/docker\n4:cpu:/docker\n",
        "job/memory.max": "4000\n",
        "job/step/memory.max": "max\n",
        "memory/docker/memory.limit_in_bytes": "9000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert sorted(control_group_limits(tmp_path / "cgroup", tmp_path)) == [4000, 9000]
