import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from marl import ActionSpec, EnvSpec, EpisodeBatch, OneHot, Sensor
from marl.core.scheme import team_layout

SCHEME = {
    "obs": {"vshape": 3, "group": "agents"},
    "actions": {"vshape": (1,), "group": "agents", "dtype": torch.long},
    "level": {"vshape": 1, "episode_const": True},
}
PREPROCESS = {"actions": ("actions_onehot", [OneHot(out_dim=4)])}


def empty(size=4, rows=6):
    return EpisodeBatch(SCHEME, {"agents": 2}, size, rows, PREPROCESS)


def test_it_is_filled_as_in_pymarl():
    batch = empty()
    batch.update({"actions": [[3], [1]], "obs": torch.ones(2, 3)}, bs=1, ts=0)
    batch.update({"obs": torch.ones(2, 2, 3)}, bs=[1, 2], ts=1)
    batch.update({"level": [7]}, bs=3)
    assert batch["obs"].shape == (4, 6, 2, 3) and batch["level"].tolist() == [[0], [0], [0], [7]]
    assert batch["actions_onehot"][1, 0].tolist() == [[0, 0, 0, 1], [0, 1, 0, 0]]
    assert not batch["actions_onehot"][0].any()
    assert batch.max_t_filled() == 2
    assert batch[:, : batch.max_t_filled()]["obs"].shape == (4, 2, 2, 3)
    batch.update({"actions": [[0], [0]]}, bs=1, ts=0)
    assert batch["actions_onehot"][1, 0, 0].tolist() == [1, 0, 0, 0]


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"'obs' has shape \(3, 2\)"):
        empty().update({"obs": torch.ones(3, 2)}, 0, 0)
    with pytest.raises(KeyError, match="no 'reward'"):
        empty()["reward"]
    with pytest.raises(ValueError, match="unknown group 'agents'"):
        EpisodeBatch(SCHEME, {}, 1, 1)
    with pytest.raises(IndexError):
        empty()[:, ::2]


def test_one_hot_lays_branches_side_by_side():
    assert OneHot((2, 3))(torch.tensor([1, 0])).tolist() == [0, 1, 1, 0, 0]


def test_a_state_that_is_the_joined_observations_is_not_stored():
    layout = team_layout(EnvSpec(2, (Sensor("obs", (2,)),), ActionSpec((2,))))
    batch = EpisodeBatch(layout.scheme, layout.groups, 1, 1, layout.preprocess)
    batch.update({"obs": [[1, 2], [3, 4]]})
    assert "state" not in layout.fields and batch["state"].tolist() == [[[1, 2, 3, 4]]]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 3), min_size=1), st.integers(0, 4), st.integers(2, 6))
def test_slicing_a_batch_slices_every_field_and_mask(episodes, start, length):
    batch = empty()
    torch.manual_seed(0)
    batch.update({"obs": torch.rand(4, 6, 2, 3), "level": torch.rand(4)})
    batch.update({"actions": torch.randint(4, (4, 6, 2))})
    batch["filled"][0, 3:] = False
    batch.burn_in, batch.weights = torch.tensor([0, 1, 2, 3]), torch.rand(4)
    part = batch[episodes, start : start + length]
    for name in ("obs", "actions_onehot", "filled"):
        assert torch.equal(part[name], batch[name][episodes, start : start + length])
    assert torch.equal(part["level"], batch["level"][episodes])
    assert torch.equal(part.weights, batch.weights[episodes])
    assert torch.equal(part.step_mask, batch.step_mask[episodes, start : start + length - 1])
