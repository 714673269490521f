"""A buffer sensor whose rows are the targets of the actions."""

from functools import partial

import pytest

from marl.core.errors import SettingError
from marl.core.specs import ActionSpec
from marl.tasks.skirmish import Skirmish, SkirmishSettings
from marl.unity.behaviour import Behaviour, UnitySensor
from marl.unity.layout import Layout
from tests.unity.support import connected, episodes, hosting

FOES, FRIENDS = (UnitySensor(name, (3, 2), "entities") for name in ("foes", "friends"))


def test_the_rows_of_the_named_sensor_are_the_last_choices():
    make = partial(Skirmish, SkirmishSettings(entities=True))
    with connected(hosting(make), target_sensor="obs_enemies") as env:
        assert env.spec.actions == ActionSpec((9,), targets="obs_entities_1")
        views = next(episodes(env)).views
    assert any(view["avail_actions"][:, 6:].any() for view in views)
    for view in views:
        assert (view["obs_entities_1"][..., 1] == view["avail_actions"][:, 6:]).all()


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ([((FRIENDS,), (5,))], "one buffer sensor 'foes', and has friends"),
        ([((UnitySensor("foes", (3,), "vector"),), (5,))], "and has none"),
        ([((FOES,), (2,))], "at least 3 choices"),
        ([((FOES,), (5, 2))], "one branch"),
        ([((FOES,), (5,)), ((FOES,), (6,))], "all behaviours"),
        ([((FOES,), (5,)), ((FRIENDS, FOES), (5,))], "all behaviours"),
    ],
)
def test_a_sensor_that_cannot_hold_them_is_refused(kinds, message):
    behaviours = [Behaviour("Team", sensors, ActionSpec(branches)) for sensors, branches in kinds]
    with pytest.raises(SettingError, match=message):
        Layout(behaviours, None).take_targets_from("foes")
