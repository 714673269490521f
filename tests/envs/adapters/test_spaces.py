import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from marl.core.errors import EnvError
from marl.core.specs import ActionSpec, Sensor
from marl.envs.adapters.actions import ActionWriter
from marl.envs.adapters.observations import ObservationReader
from marl.envs.contract import Actions
from marl.envs.once import warn_once
from marl.envs.random_play import random_actions
from tests.envs.playing import batch, play

SPACES = [
    Discrete(4),
    Discrete(3, start=-1),
    MultiDiscrete([2, 5, 3]),
    MultiDiscrete([[2, 3], [4, 2]], start=[[1, -2], [0, 7]]),
    MultiBinary(3),
    Box(np.float32([-3, 0.1]), np.float32([0.3, 0.7])),
    Box(0, 1, (2, 3), np.float64),
    Box(-2, 5, (2,), np.int32),
    Box(0, 1, ()),
    Box(np.float32([-np.inf, 3, -np.inf]), np.float32([np.inf, np.inf, -9])),
    Tuple([Discrete(2), Box(-2, 2, (2,)), Dict(b=MultiDiscrete([3, 2]), a=Box(5, 6, (1,)))]),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_flat_observations_are_gymnasiums_own_flattening(space):
    space.seed(0)
    reader, samples = ObservationReader([space] * 4), [space.sample() for _ in range(4)]
    assert reader.sensors == (Sensor("obs", (spaces.flatdim(space),)),)
    expected = np.float32([spaces.flatten(space, sample) for sample in samples])
    np.testing.assert_array_equal(reader.read(samples)["obs"], expected)


@pytest.mark.parametrize(
    ("shape", "high", "dtype", "sensor"),
    [
        ((20, 30, 3), 255, np.uint8, Sensor("obs_image", (20, 30, 3), "image", "uint8")),
        ((3, 20, 30), 255, np.uint8, Sensor("obs_image", (20, 30, 3), "image", "uint8")),
        ((8, 8, 20), 1, np.uint8, Sensor("obs_image", (8, 8, 20), "image", "float32")),
        ((20, 30), 9, np.float32, Sensor("obs_image", (20, 30, 1), "image", "float32")),
        ((27, 5), 1, np.float32, Sensor("obs", (135,))),
        ((5, 3, 3), 1, np.float32, Sensor("obs", (45,))),
    ],
)
def test_images_are_told_from_tables_and_end_up_channel_last(shape, high, dtype, sensor):
    space = Box(0, high, shape, dtype, seed=0)
    reader, sample = ObservationReader([space]), space.sample()
    reading = reader.read_one(sample)[sensor.name]
    assert reader.sensors == (sensor,) and reading.dtype == sensor.dtype
    expected = sample.transpose(1, 2, 0) if shape[0] == 3 else sample.reshape(sensor.shape)
    np.testing.assert_array_equal(reading, expected)


def test_unequal_agents_with_vectors_and_images_are_padded():
    scout = Dict(speed=Box(1, 2, (3,)), depth=Box(1, 9, (16, 24)), action_mask=MultiBinary(2))
    tank = Dict({"speed": Box(1, 2, (1,)), "depth": Box(1, 9, (20, 16)), "rear.cam": SMALL_CAMERA})
    reader, seen = ObservationReader([scout, tank, tank]), [scout.sample(), tank.sample(), None]
    assert reader.sensors == (
        Sensor("obs", (3,)),
        Sensor("obs_depth", (20, 24, 1), "image"),
        Sensor("obs_rear_cam", (8, 8, 3), "image", "uint8"),
    )
    arrays = reader.read(seen)
    np.testing.assert_array_equal(arrays["obs"][1], [*seen[1]["speed"], 0, 0])
    np.testing.assert_array_equal(arrays["obs_depth"][0, :16, :, 0], seen[0]["depth"])
    assert [np.count_nonzero(image) for image in arrays["obs_depth"]] == [16 * 24, 20 * 16, 0]
    assert not arrays["obs_rear_cam"][0].any()


SMALL_CAMERA = Box(0, 255, (8, 8, 3), np.uint8)


def test_an_image_in_the_wrong_layout_is_refused():
    with pytest.raises(EnvError, match=r"shape \(3, 8, 8\) is not \(8, 8, 3\)"):
        ObservationReader([SMALL_CAMERA]).read([np.zeros((3, 8, 8))])


@pytest.mark.parametrize("adapter", [ObservationReader, ActionWriter])
def test_an_unsupported_space_is_named(adapter):
    with pytest.raises(EnvError, match=r"space\['say'\] is Text"):
        adapter([Dict(say=spaces.Text(5))])


@pytest.mark.filterwarnings("error")
def test_every_action_sent_lies_in_its_space_however_unequal_the_team():
    writer, rng = ActionWriter(SPACES), np.random.default_rng(0)
    for trial in range(100):
        discrete, continuous = random_actions(writer.spec, writer.available(), rng)
        if trial % 2:  # the very edges, beyond them, and the entries of agents that don't act
            discrete = rng.integers(-1, 9, discrete.shape)
            continuous = rng.choice(np.float32([-1.5, -1, 1, 1.5]), continuous.shape)
        for space, action in zip(SPACES, writer.write(Actions(discrete, continuous)), strict=True):
            assert space.contains(action), (space, action)


def test_mixed_actions_by_worked_numbers():
    space = Dict(gear=Discrete(3, start=-1), keys=MultiBinary(2), pedal=Box(0, 10, (2,)))
    writer = ActionWriter([space])
    assert writer.spec == ActionSpec((3, 2, 2), 2)
    (action,) = writer.write(Actions(np.array([[0, 1, 0]]), np.array([[-1, 0.5]])))
    np.testing.assert_equal(action, {"gear": -1, "keys": [1, 0], "pedal": [0, 7.5]})


@pytest.mark.parametrize(
    "mask",
    [[0, 1, 1, 0], (np.int8([0, 1]), np.int8([1, 0])), {"b": [1, 0], "c": None, "a": [0, 1]}],
)
def test_masks_land_in_their_own_branches(mask):
    small = Dict(a=Discrete(2), b=Discrete(2), c=Box(0, 1))
    writer = ActionWriter([small, MultiDiscrete([3, 2, 2])])
    allowed = writer.available([mask, None])
    assert allowed.tolist() == [[0, 1, 0, 1, 0, 1, 0], [1] * 7]


@pytest.mark.parametrize(
    ("key", "kwargs", "actions"),
    [
        ("Pendulum-v1", {}, ActionSpec((), 1)),
        ("rware:rware-tiny-2ag-v2", {"msg_bits": 2}, ActionSpec((5, 2, 2))),
    ],
)
def test_real_tasks_with_other_actions_play(key, kwargs, actions):
    env = batch("gym", 2, key=key, kwargs=kwargs, time_limit=4)
    assert env.spec.actions == actions and play(env, 4)[-1].n_ended == 2


@pytest.mark.parametrize(
    ("shape", "layout", "read", "to_height_and_width"),
    [
        ((4, 12, 10, 3), None, (12, 10, 12), (1, 2, 0, 3)),
        ((4, 3, 12, 10), None, (12, 10, 12), (2, 3, 0, 1)),
        ((12, 10, 3, 4), None, (12, 10, 12), (0, 1, 2, 3)),
        ((9, 11, 26), None, (11, 26, 9), (1, 2, 0)),
        ((9, 11, 26), "flat_stacks", (11, 26, 9), (1, 2, 0)),
        ((9, 11, 26), "channels_last", (9, 11, 26), (0, 1, 2)),
        ((5, 5, 3), "channels_first", (5, 3, 5), (1, 2, 0)),
        ((9, 11, 26), "flat", (2574,), (0, 1, 2)),
        ((4, 12, 10, 3), "flat_stacks", (1440,), (0, 1, 2, 3)),
    ],
)
def test_layouts(shape, layout, read, to_height_and_width):
    space = Box(0, 255, shape, np.uint8, seed=0)
    sample = space.sample()
    (reading,) = ObservationReader([space], layout=layout).read_one(sample).values()
    np.testing.assert_array_equal(reading, sample.transpose(to_height_and_width).reshape(read))


def test_a_guess_is_printed_once_and_a_choice_is_not(caplog):
    warn_once.cache_clear()
    grid = Dict(grid=Box(0, 1, (9, 11, 26)), speed=Box(0, 1, (2, 2)))
    ObservationReader([grid], layout="channels_last")
    assert not caplog.messages
    ObservationReader([grid] * 3)
    (message,) = caplog.messages
    assert "['grid']" in message and "11 high and 26 wide, with 9 channels" in message
    assert "env_args.image_layout" in message


def test_fractions_in_an_image_of_bytes_are_pointed_out(caplog):
    warn_once.cache_clear()
    reader = ObservationReader([SMALL_CAMERA], layout="channels_last")
    reader.read([np.full((8, 8, 3), 7.0)])
    assert not caplog.messages
    reader.read([np.full((8, 8, 3), 0.5)])
    assert "declared as uint8" in caplog.text


@pytest.mark.parametrize("adapter", [ObservationReader, ActionWriter])
@pytest.mark.parametrize(
    "space",
    [Discrete(10**8), Discrete(2**62), MultiDiscrete([2**62] * 4), MultiBinary([10**6, 10**6])],
    ids=str,
)
def test_a_huge_space_is_refused_before_anything_is_built(adapter, space):
    with pytest.raises(EnvError, match=r"space\['big'\] takes [\d,]+ numbers.*too large"):
        adapter([Dict(big=space, small=Discrete(2))])


@pytest.mark.filterwarnings("error")
def test_the_widest_bounds_give_finite_actions():
    most = np.finfo(np.float64).max
    writer = ActionWriter([Box(-most, most, (2,), np.float64)])
    (action,) = writer.write(Actions(np.zeros((1, 0), int), np.array([[0.0, 1.0]])))
    assert action.tolist() == [0, most]


NESTED = Tuple([Dict(a=Discrete(2), b=Discrete(3)), Box(0, 1), MultiBinary(3), Discrete(2)])


def test_a_nested_mask_allows_just_what_gymnasium_samples():
    by_key = {"b": np.int8([1, 1, 0]), "a": np.int8([0, 1])}
    mask = (by_key, None, np.int8([0, 1, 2]), None)
    NESTED.seed(0)
    samples = [NESTED.sample(mask) for _ in range(50)]
    chosen = np.array([[named["a"], named["b"], *keys, last] for named, _, keys, last in samples])
    writer = ActionWriter([NESTED])
    drawn = [n in chosen[:, i] for i, size in enumerate(writer.spec.branches) for n in range(size)]
    assert writer.available([mask]).tolist() == [drawn] == writer.available([drawn]).tolist()


@pytest.mark.parametrize(
    ("space", "mask", "problem"),
    [
        (MultiDiscrete([2, 3]), ([1, 1, 0], [1, 0]), r"mask\[0\] has 3 entries"),
        (NESTED, ({"a": [1, 1], "c": [1, 1, 1]}, None, None, None), "needs 'b'"),
        (NESTED, ([1, 1], [1, 1]), "has 2 parts"),
        (MultiBinary(2), [0, 3], "takes 0 .off."),
        (Discrete(2), [0, -np.inf], "1 for allowed"),
        (Discrete(2), ["0", "1"], "1 for allowed"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(space, mask, problem):
    with pytest.raises(EnvError, match=problem):
        ActionWriter([space]).available([mask])
