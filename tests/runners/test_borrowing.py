"""Tests in an environment that can run only once."""

from marl.tasks.spread import Spread
from tests.running import collect, parts_of


class OnlyOnce(Spread):
    exclusive = True


def test_a_resume_knows_how_many_episodes_have_ended_since_the_last_test():
    words = "config=vdn env=tests.runners.test_borrowing:OnlyOnce batch_size_run=2"
    with parts_of(words) as parts:
        collect(parts, 4)
        assert not parts.runner.ready_to_test()
        state = parts.runner.state_dict()
    with parts_of(words) as parts:
        parts.runner.load_state_dict(state)
        collect(parts, 2)
        assert parts.runner.ready_to_test()
