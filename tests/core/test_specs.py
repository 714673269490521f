import json

import numpy as np
import pytest

from marl.checkpoints import manifest
from marl.core.specs import ActionSpec, EnvSpec, Sensor, Wiring
from marl.deploy.protocol import Turn, read_turn, write_turn

SENSORS = (Sensor("obs", (2,)), Sensor("obs_enemies", (3, 4), "entities"))
AIMED = EnvSpec(2, SENSORS, ActionSpec((5,), targets="obs_enemies"))


def stored(spec):
    return json.loads(json.dumps(spec.to_dict()))


def test_a_spec_without_targets_is_stored_as_before_they_existed():
    wiring = Wiring("Team", (("obs", (2,)),), ActionSpec((5,)))
    spec = EnvSpec(2, SENSORS, ActionSpec((5,)), wiring=(wiring,))
    data = stored(spec)
    assert data["actions"] == data["wiring"][0]["actions"] == {"branches": [5], "continuous": 0}
    assert manifest.spec(data) == spec != AIMED


def test_targets_are_stored_and_shown():
    assert manifest.spec(stored(AIMED)) == AIMED
    assert str(AIMED).endswith("5 discrete actions that target obs_enemies")


@pytest.mark.parametrize(
    ("branches", "targets"),
    [
        ((5, 2), "obs_enemies"),
        ((), "obs_enemies"),
        ((2,), "obs_enemies"),
        ((5,), "obs"),
        ((5,), ""),
    ],
)
def test_impossible_targets_are_refused(branches, targets):
    with pytest.raises(ValueError, match="targets"):
        EnvSpec(2, SENSORS, ActionSpec(branches, targets=targets))


@pytest.mark.parametrize("known", [AIMED, None])
def test_a_request_to_a_player_gives_only_the_actions_sizes(known):
    view = {name: np.ones(*layout) for name, layout in AIMED.view_layout().items()}
    request = json.loads(write_turn(Turn.of(view, AIMED)))
    assert request["actions"] == {"branches": [5], "continuous": 0}
    assert read_turn(request, known).actions.branches == (5,)
