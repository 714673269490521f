"""Whole runs against a player that poses as the editor, so tests borrow the training scene."""

import pytest

from marl.config import resolve
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.team import Observation, Outcome, TeamEnv
from marl.experiment.folders import RunFolders
from marl.experiment.run import execute
from tests.unity.scenes import Beacons, copies
from tests.unity.support import Replay, agent, hosting, pressing_play, script, vector


def run(dial, results, *assignments):
    common = ["config=vdn", "env=unity", "env_args.editor=True", "env_args.port=0", "seed=1"]
    quiet = ["use_cuda=False", "use_tensorboard=False", f"local_results_path={results}"]
    config = resolve([*common, *quiet, *assignments], None)
    folders = RunFolders.claim(config.settings)
    with pressing_play(dial):
        return execute(config, folders), folders


@pytest.mark.parametrize("package", ["2.2.1", "4.0.0"], ids=["channel-last", "channel-first"])
def test_a_team_learns_from_png_grids(tmp_path, package):
    dial = hosting(copies(Beacons, None), package_version=package, compress=True)
    brisk = ["lr=0.003", "use_rnn=False", "updates_per_episode=0.2", "epsilon_anneal_time=1000"]
    stats, _ = run(
        dial, tmp_path, "env_args.num_areas=16", "t_max=1200", "test_nepisode=64", *brisk
    )
    assert stats["test_return_mean"] > 0.9  # chance earns 0.25


def test_the_other_team_follows_a_real_checkpoint(tmp_path):
    """A team learns to take action 2, and is then seated across the field."""

    class Favourite(TeamEnv):
        spec = EnvSpec(1, (Sensor("obs", (1,)),), ActionSpec((3,)))

        def reset(self, seed):
            return Observation([[1]])

        def step(self, actions):
            return Observation([[1]]), Outcome(float(actions.discrete.item() == 2), terminated=True)

    brisk = ["env_args.num_areas=8", "t_max=100", "lr=0.01"]
    _, folders = run(hosting(copies(Favourite, None)), tmp_path, *brisk)

    def field(**flags):
        return {f"Coop?team={n}": [agent(n, vector(1), group_id=n + 1, **flags)] for n in (0, 1)}

    replay = Replay(script(*[field(), field(done=True)] * 10))
    rival = ["env_args.behaviour=Coop?team=0", f"env_args.others.Coop={folders.models}"]
    run(replay, tmp_path, "t_max=2", "test_nepisode=2", "scene_defaults=False", *rival)
    sent = [a for command in replay.inputs() for a in command.agent_actions["Coop?team=1"].value]
    assert len(sent) >= 6 and {action.discrete_actions[0] for action in sent} == {2}
