"""``marl unity-player``, started as a trainer starts a build."""

import sys
from itertools import islice

import pytest

from marl.cli import main
from marl.core.errors import EnvError
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.contract import EnvContext
from marl.unity.environment import UnityEnv
from marl.unity.settings import UnitySettings
from tests.unity.support import episodes, launcher

needs_scripts = pytest.mark.skipif(sys.platform != "linux", reason="a script stands for the build")


@needs_scripts
def test_copies_of_cartpole_each_restart_on_their_own(tmp_path):
    path = launcher(tmp_path, "env=gym", "env_args.key=CartPole-v1", "--behaviour", "Pole")
    flags = ("-screen-width", "84")
    settings = UnitySettings(path, flags, behaviour="Pole", num_areas=4, no_graphics=True)
    with UnityEnv(settings, EnvContext()) as env:
        assert (env.spec, env.n_slots) == (EnvSpec(1, (Sensor("obs", (4,)),), ActionSpec((2,))), 4)
        played = list(islice(episodes(env), 20))
    assert all(episode.returns.item() == episode.steps for episode in played)
    assert len({episode.steps for episode in played}) > 1
    assert all(abs(episode.views[-1]["obs"][0, 2]) > 0.209 for episode in played)  # it has fallen


@needs_scripts
def test_a_mistake_in_the_launcher_reaches_the_trainer_through_the_log(tmp_path):
    path = launcher(tmp_path, "env=two_stop")
    with pytest.raises(EnvError, match=r"(?s)exited with code 1.*player-0\.log.*'two_step'"):
        UnityEnv(UnitySettings(path), EnvContext())


@pytest.mark.parametrize(
    ("flags", "problem"),
    [(["--package-version", "new"], "not a version"), (["--mlagents-port", "70000"], "65535")],
)
def test_bad_flags_are_named(capsys, flags, problem):
    assert main(["unity-player", "with", "env=two_step", *flags]) == 1
    assert problem in capsys.readouterr().err
