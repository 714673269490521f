import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from marl import EpisodeBatch, OneHot, ReplayBuffer
from marl.core.episode import Episode
from marl.core.scheme import team_layout
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.data.priorities import Priorities

SCHEME = {
    "tag": {"vshape": 2, "dtype": torch.long, "store_dtype": torch.int16},
    "number": {"vshape": (), "dtype": torch.long, "episode_const": True},
}
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def episode(number, length):
    """Each row says which episode it belongs to, and where."""
    tags = np.stack([np.full(length + 1, number), np.arange(length + 1)], 1)
    return Episode({"tag": tags}, {"number": np.array(number)})


def buffer_of(size, **options):
    return ReplayBuffer(SCHEME, {}, size, rng=np.random.default_rng(0), **options)


def test_a_copy_keeps_what_it_is_given_as_it_grows():
    buffer = buffer_of(50)
    buffer.insert(episode(0, 30))
    twin = copy.deepcopy(buffer)
    for number in range(1, 30):
        twin.insert(episode(number, 1))
    assert twin.gather(np.arange(30))["tag"][:, 0, 0].tolist() == list(range(30))
    assert buffer.episodes_in_buffer == 1


def test_it_is_used_as_in_pymarl():
    scheme = {"actions": {"vshape": 1, "group": "agents", "dtype": torch.long}}
    groups, preprocess = {"agents": 2}, {"actions": ("actions_onehot", [OneHot(3)])}
    buffer = ReplayBuffer(scheme, groups, 10, preprocess=preprocess)
    batch = EpisodeBatch(scheme, groups, 2, 50, preprocess)
    batch.update({"actions": torch.full((2, 4, 2), 2)}, ts=slice(4))
    assert not buffer.can_sample(2)
    buffer.insert_episode_batch(batch)
    assert buffer.can_sample(2) and not buffer.can_sample(3)
    sample = buffer.sample(2)
    assert sample.max_seq_length == 4 and sample["actions_onehot"][..., 2].all()
    with pytest.raises(ValueError, match="Can't sample 3"):
        buffer.sample(3)


@seeded
@given(
    st.lists(st.integers(1, 30), min_size=1, max_size=60),
    st.integers(1, 12),
    st.none() | st.integers(20, 100),
    st.none() | st.integers(1, 8),
    st.integers(0, 3),
    st.integers(0, 60),
)
def test_the_items_are_exactly_the_steps_of_the_latest_episodes(
    lengths, size, steps, window, burn_in, reload_at
):
    options = {"buffer_steps": steps, "window": window, "burn_in": burn_in}
    buffer, kept = buffer_of(size, **options), []
    for number, length in enumerate(lengths):
        if number == reload_at:
            state, buffer = buffer.state_dict(), buffer_of(size, **options)
            buffer.load_state_dict(state)
        buffer.insert(episode(number, length))
        kept = [*kept, number][-size:]
        while steps and len(kept) > 1 and sum(lengths[n] for n in kept) > steps:
            kept.pop(0)

    batch = buffer.gather(np.array(buffer.items))
    counted = batch["tag"][:, :-1][batch.step_mask[..., 0]].tolist()
    assert counted == [[n, t] for n in kept for t in range(lengths[n])]
    real = batch.real_steps[..., 0]
    assert (batch["tag"].diff(dim=1)[real] == torch.tensor([0, 1])).all()
    assert not batch["tag"][~batch["filled"][..., 0]].any()
    assert torch.equal(batch["number"], batch["tag"][:, 0, 0])
    if window and burn_in:
        first_counted = batch["tag"][:, 0, 1] + batch.burn_in
        assert torch.equal(batch.burn_in, first_counted.clamp(max=burn_in))


def test_its_size_follows_the_steps_stored_in_their_compact_type():
    buffer = buffer_of(1000)
    for number, length in enumerate([3, 500]):
        buffer.insert(episode(number, length))
    assert buffer.bytes_used == (4 + 501) * 2 * 2 + 2 * 8


def test_sampling_is_uniform_and_without_repeats():
    buffer = buffer_of(4)
    for number in range(6):
        buffer.insert(episode(number, 1 + 10 * number))
    draws = np.array([buffer.sample(2)["number"].tolist() for _ in range(1000)])
    assert (draws[:, 0] != draws[:, 1]).all()
    assert np.bincount(draws.ravel()) / 2000 == pytest.approx([0, 0, *[0.25] * 4], abs=0.03)


def test_a_buffer_full_of_a_few_long_episodes_still_trains():
    buffer = buffer_of(None, buffer_steps=100)
    for number in range(3):
        buffer.insert(episode(number, 45))
    assert buffer.can_sample(32) and len(buffer.sample(32)) == 2


def test_priorities_set_the_chances_and_the_weights():
    priorities = Priorities(alpha=0.5)
    priorities.follow(range(10, 13))
    priorities.update(np.array([10, 11, 12]), np.array([1.0, -4.0, 25.0]))
    items, weights = priorities.draw(8000, beta=1.0, rng=np.random.default_rng(0))
    assert np.bincount(items)[10:] / 8000 == pytest.approx([1 / 8, 2 / 8, 5 / 8], abs=1e-3)
    assert [weights[items == i][0] for i in (10, 11, 12)] == pytest.approx([1, 1 / 2, 1 / 5])
    priorities.follow(range(11, 14))
    assert priorities.values() == pytest.approx([4, 25, 25])  # a new item gets the highest


@seeded
@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 40)), min_size=1, max_size=20))
def test_priorities_follow_a_buffer_that_drops_and_grows(moves):
    priorities, rng, known = Priorities(alpha=1.0), np.random.default_rng(0), {}
    start = stop = 0
    for dropped, added in moves:
        stop += added
        start = min(start + dropped, stop - 1)
        priorities.follow(range(start, stop))
        items, _ = priorities.draw(16, 0.5, rng)
        assert start <= items.min() and items.max() < stop
        priorities.update(items, items / 10_000)
        known |= {item: item / 10_000 for item in items.tolist()}
        expected = [known.get(item, 1.0) for item in range(start, stop)]
        assert priorities.values() == pytest.approx(expected, abs=1e-5)


def test_episodes_of_a_tenth_of_the_limit_take_under_a_fifth_of_pymarls_layout():
    spec = EnvSpec(3, (Sensor("obs", (30,)),), ActionSpec((9,)), (Sensor("state", (48,)),))
    layout, rng = team_layout(spec), np.random.default_rng(0)
    buffer = ReplayBuffer(layout.scheme, layout.groups, 200, preprocess=layout.preprocess)
    for length in rng.integers(80, 121, 600):
        rows = {
            k: torch.zeros(length + 1, *f.shape, dtype=f.dtype) for k, f in layout.fields.items()
        }
        buffer.insert(Episode({name: tensor.numpy() for name, tensor in rows.items()}))
    allocated = sum(tensor.nbytes for tensor in buffer._rows._data.values())
    # A row of theirs: state, obs, int32 masks, float one-hots, int64 actions, reward and two flags.
    row = 4 * 48 + 3 * (4 * 30 + 4 * 9 + 4 * 9 + 8) + 4 + 1 + 8
    assert allocated / (200 * 1001 * row) < 1 / 5
