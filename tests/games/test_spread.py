import numpy as np
import pytest

from marl.envs.contract import Actions
from tests.envs.parity import assert_same_distribution, first_observations, side_by_side
from tests.envs.playing import batch, choose, team

WAYS = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])


def simple_spread(**kwargs):
    return team("pettingzoo", key="mpe2.simple_spread_v4", kwargs=kwargs)


@pytest.mark.parametrize(("n_agents", "continuous"), [(3, False), (3, True), (5, False)])
def test_steps_match_mpe2(n_agents, continuous):
    ours = batch("spread", n_agents=n_agents, continuous_actions=continuous)
    reference = simple_spread(N=n_agents, continuous_actions=continuous)
    world, plane = reference.env.unwrapped.world, ours.arrays

    def adopt():
        plane.position[0] = [agent.state.p_pos for agent in world.agents]
        plane.landmarks[0] = [landmark.state.p_pos for landmark in world.landmarks]

    def policy(rng):
        """Everyone tends to the first landmark, and so into the others."""
        liking = (plane.landmarks[0, 0] - plane.position[0]) @ WAYS.T
        liking += rng.normal(0, 0.5, liking.shape)
        if not continuous:
            return choose(*liking.argmax(-1))
        # Sixty-fourths, which float32 rescales without rounding: collisions magnify any.
        return Actions(np.zeros((n_agents, 0), int), np.float32(np.round(64 * liking) / 64))

    outcomes = [outcome for _, outcome in side_by_side(ours, reference, adopt, policy, 1e-5)]
    assert np.mean([np.ptp(outcome.rewards) > 0.4 for outcome in outcomes]) > 0.1  # collisions
    assert outcomes[24].truncated


def test_starts_are_distributed_as_mpe2s():
    assert_same_distribution(*first_observations(batch("spread", 1000), simple_spread()))


def test_agents_in_the_same_place_stay_finite():
    env = batch("spread")
    outcomes = env.advance(Actions(np.zeros((1, 3, 1), int), np.zeros((1, 3, 0))))
    assert outcomes.rewards.tolist() == [[-1, -1, -1]]
    assert np.isfinite(env.arrays.velocity).all()
