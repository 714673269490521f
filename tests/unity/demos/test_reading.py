import base64
import io
import json
import random

import numpy as np
import pytest
from PIL import Image

from marl.cli import main
from marl.core.rewards import RewardSettings
from marl.core.scheme import team_layout
from marl.core.specs import ActionSpec, EnvSpec, Sensor, Wiring
from marl.unity.demos import DemoError, format, read_episodes
from marl.unity.demos.summary import summarise
from tests.unity.demos.files import demo, row
from tests.unity.support import vector

COMMON = RewardSettings()
LONE = EnvSpec(1, (Sensor("obs", (1,)),), ActionSpec((3,)))
WALK = [
    row(0, reward=9),  # before any action
    row(1, reward=1, group_reward=10, action={"discrete_actions": [2]}),
    row(2, reward=2, done=True),
    row(3),
    row(4, reward=4, done=True, max_step_reached=True),
    row(5),
    row(6, reward=6, action={}),
]


def test_a_rows_reward_goes_to_the_action_before_it(tmp_path):
    ended, timed_out, left_open = read_episodes(demo(tmp_path / "a.demo", WALK), LONE, COMMON)
    assert {name: rows.ravel().tolist() for name, rows in ended.rows.items() if rows.size} == {
        "obs": [0, 1, 2],
        "avail_actions": [True] * 9,
        "alive": [True] * 3,
        "acts": [True] * 3,
        "actions": [1, 2, 0],
        "reward": [11, 2, 0],
        "team_reward": [10, 0, 0],
        "agent_rewards": [1, 2, 0],
        "terminated": [False, True, False],
        "truncated": [False] * 3,
    }
    for episode, reward in ((timed_out, 4), (left_open, 6)):
        assert episode.rows["reward"].ravel().tolist() == [reward, 0]
        assert episode.rows["truncated"][0] and not episode.rows["terminated"].any()


def test_the_command_counts_every_rows_reward_in_the_episodes_that_end(tmp_path, capsys):
    folder = tmp_path / "my démos"
    demo(folder / "a.demo", WALK)
    demo(folder / "B.DEMO", WALK[-2:])
    for other in ("a.demo.meta", "._a.demo"):
        (folder / other).write_text("not a recording")
    assert main(["demos", str(folder), "--json"]) == 0
    told = json.loads(capsys.readouterr().out)
    assert (told["steps"], told["episodes"], told["return_mean"]) == (9, 2, (22 + 4) / 2)
    assert EnvSpec.from_dict(told["spec"] | {"state": []}) == LONE
    assert main(["demos", str(folder / "B.DEMO")]) == 0
    assert "return_mean  none" in capsys.readouterr().out
    assert len(read_episodes(folder, LONE, COMMON)) == 4


def test_a_lone_agent_fills_one_seat_of_a_team(tmp_path):
    spec = EnvSpec(3, LONE.sensors, LONE.actions)
    path = demo(tmp_path / "a.demo", WALK)
    rows = read_episodes(path, spec, RewardSettings(common_reward=False))[0].rows
    assert rows["alive"].tolist() == rows["acts"].tolist() == [[True, False, False]] * 3
    assert rows["reward"][0].tolist() == [11, 10, 10]
    assert {name: (a.shape[1:], f"torch.{a.dtype}") for name, a in rows.items()} == {
        name: (field.shape, str(field.dtype))
        for name, field in team_layout(spec, common_reward=False).fields.items()
    }


@pytest.mark.parametrize(
    ("brain", "action", "discrete", "continuous"),
    [
        (
            {"vector_action_size_deprecated": [3, 2]},
            {"vector_actions_deprecated": [2, 1]},
            [2, 1],
            [],
        ),
        (
            {"vector_action_size_deprecated": [2], "vector_action_space_type_deprecated": 1},
            {"vector_actions_deprecated": [0.5, -3]},
            [],
            [0.5, -1],
        ),
        (
            {"action_spec": {"discrete_branch_sizes": [3, 2], "num_continuous_actions": 1}},
            {"discrete_actions": [2, 1], "continuous_actions": [0.25]},
            [2, 1],
            [0.25],
        ),
    ],
)
def test_old_and_new_action_fields(tmp_path, brain, action, discrete, continuous):
    path = demo(tmp_path / "a.demo", [row(0, action=action), row(1, action={})], brain)
    spec = EnvSpec(1, LONE.sensors, ActionSpec((3, 2) * bool(discrete), len(continuous)))
    (episode,) = read_episodes(path, spec, COMMON)
    assert episode.rows["actions"][0, 0].tolist() == discrete
    assert episode.rows["continuous_actions"][0, 0].tolist() == continuous


def test_the_action_taken_is_allowed_whatever_the_mask_said(tmp_path):
    path = demo(tmp_path / "a.demo", [row(0, action_mask=[False, True, True]), row(1)])
    (episode,) = read_episodes(path, LONE, COMMON)
    assert episode.rows["avail_actions"][0, 0].tolist() == [True, True, False]


PIXELS = np.random.default_rng(0).integers(0, 256, (2, 5, 3), np.uint8)


def camera(shape, axes=(), compressed=True):
    seen = {"shape": shape, "dimension_properties": list(axes)}
    if not compressed:
        values = PIXELS.transpose(2, 0, 1) if shape[0] == 3 else PIXELS
        return seen | {"float_data": {"data": (values / 255).ravel().tolist()}}
    Image.fromarray(PIXELS).save(file := io.BytesIO(), "PNG")
    return seen | {"compression_type": 1, "compressed_data": base64.b64encode(file.getvalue())}


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("compressed", [True, False])
@pytest.mark.parametrize(
    ("shape", "axes"), [([2, 5, 3], []), ([2, 5, 3], [2, 2, 1]), ([3, 2, 5], [1, 2, 2])]
)
def test_images_of_every_package_version(tmp_path, shape, axes, compressed, dtype):
    path = demo(tmp_path / "a.demo", [row(camera(shape, axes, compressed), vector())] * 2)
    spec = EnvSpec(1, (Sensor("obs_camera", (2, 5, 3), "image", dtype),), LONE.actions)
    image = read_episodes(path, spec, COMMON)[0].rows["obs_camera"][0, 0]
    assert image.dtype == dtype
    np.testing.assert_allclose(image, PIXELS if dtype == "uint8" else PIXELS / 255, atol=1e-6)


def test_a_behaviour_takes_its_place_in_a_team_of_unequal_ones(tmp_path):
    wiring = (
        Wiring("Run?team=0", (("obs", (3,)), ("state", (1,))), ActionSpec((4, 2))),
        Wiring("Walk?team=0", (("state", (1,)), ("obs", (1,)), ("obs", (1,))), ActionSpec((3,))),
    )
    spec = EnvSpec(2, (Sensor("obs", (5,)),), ActionSpec((4, 2)), (Sensor("state", (1,)),), wiring)
    rows = read_episodes(demo(tmp_path / "a.demo", [row(7, 8, 9)] * 2), spec, COMMON)[0].rows
    assert rows["obs"][0, 0].tolist() == [8, 9, 0, 0, 1] and rows["state"][0] == 7
    assert rows["avail_actions"][0, 0].tolist() == [True, True, True, False, True, False]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (EnvSpec(1, (Sensor("obs", (3,)),), LONE.actions), r"sensors: it has \[\[1\]\].*\[\[3\]\]"),
        (EnvSpec(1, (*LONE.sensors, Sensor("obs_b", (2, 2), "entities")), LONE.actions), "sensors"),
        (EnvSpec(1, LONE.sensors, ActionSpec((4,))), r"actions: it has branches of \[3\].*\[4\]"),
        (EnvSpec(1, LONE.sensors, LONE.actions, (Sensor("state", (2,)),)), "global state"),
        (
            EnvSpec(
                1, LONE.sensors, LONE.actions, (), (Wiring("", (("obs", (1, 1)),), LONE.actions),)
            ),
            "other sensors",
        ),
    ],
)
def test_a_recording_of_other_agents_is_refused(tmp_path, spec, message):
    with pytest.raises(DemoError, match=rf"a\.demo.*{message}"):
        read_episodes(demo(tmp_path / "a.demo", WALK), spec, COMMON)


@pytest.mark.parametrize(
    ("rows", "header", "message"),
    [
        (WALK, {"api_version": 2}, "version 2"),
        (WALK, {"number_steps": 0}, "never closed"),
        (WALK, {"number_steps": 8}, "step 8 of 8"),
        (WALK, {"number_steps": 2**31 - 1}, "limit of 5,000,000 steps"),
        ([row({"shape": [4000, 4000, 3]})], {"number_steps": 100}, "unpacks to over"),
        ([row(0), row(vector(1, 2))], {}, "sent 2 numbers"),
        ([row(0), row(1, 2)], {}, "same sensors"),
        ([row(0, action={"discrete_actions": [3]}), row(1)], {}, "none of those"),
        ([row(0, action={"vector_actions_deprecated": [0.5]}), row(1)], {}, "none of those"),
        ([row(0, action={}), row(1)], {}, "0 discrete"),
        ([row(0), row(1, reward="NaN")], {}, "NaN"),
        ([row(), row()], {}, "observes nothing"),
        ([row(0, done=True), row(1)], {}, "no whole step"),
    ],
)
def test_a_damaged_file_is_named_with_its_fault(tmp_path, rows, header, message):
    with pytest.raises(DemoError, match=rf"a\.demo.*{message}"):
        read_episodes(demo(tmp_path / "a.demo", rows, **header), LONE, COMMON)


def test_paths_that_hold_no_recording(tmp_path, capsys, monkeypatch):
    def complaint(path):
        assert main(["demos", str(path)]) == 1
        return capsys.readouterr().err

    assert "no .demo file" in complaint(tmp_path)
    assert "No such file" in complaint(tmp_path / "a.demo")
    (tmp_path / "a.demo").touch()
    assert "ends before its header" in complaint(tmp_path)
    demo(tmp_path / "a.demo", WALK)
    demo(tmp_path / "b.demo", [row(1, 2)])
    assert "mixes recordings" in complaint(tmp_path)
    monkeypatch.setattr(format, "MAX_BYTES", 200)
    assert "limit of 200 bytes" in complaint(tmp_path)


def fuzz(files, spec, n_rounds, seed):
    """Damages one of a folder's files at a time. Returns how many were read, and refused."""
    rng, n_read = random.Random(seed), 0
    for _ in range(n_rounds):
        sound = (file := rng.choice(files)).read_bytes()
        data = bytearray(sound)
        for _ in range(rng.choice([1, 1, 2, 8])):
            at = rng.randrange(min(len(data), rng.choice([120, 10**9])) or 1)
            size, width = rng.choice([(1, 1), (1, 1), (1, 1), (4, 4), (0, 1), (1, 0), (0, 10**9)])
            data[at : at + width] = rng.choice([rng.randbytes(size), b"\xff" * size, bytes(size)])
        file.write_bytes(data)
        try:
            json.dumps(summarise(file.parent), allow_nan=False)
            for episode in read_episodes(file.parent, spec, COMMON):
                rows = episode.rows
                assert len(episode) and all(np.isfinite(array).all() for array in rows.values())
                assert (rows["actions"] < spec.actions.branches).all()
                assert rows["terminated"][-2] != rows["truncated"][-2]
            n_read += 1
        except DemoError:
            pass
        file.write_bytes(sound)
    return n_read, n_rounds - n_read


@pytest.mark.filterwarnings("error")
def test_damage_gives_sound_episodes_or_an_error(tmp_path):
    rows = [row(camera([2, 5, 3]), n, reward=n, done=n == 2) for n in range(5)]
    sensors = (*LONE.sensors, Sensor("obs_camera", (2, 5, 3), "image", "uint8"))
    file = demo(tmp_path / "a.demo", rows)
    assert min(fuzz([file], EnvSpec(2, sensors, LONE.actions), 800, seed=1)) > 20
