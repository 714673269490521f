"""Players as real processes: the stand-in, and small programs in the place of a build."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
import pytest

from marl.core.catalog import ENVIRONMENTS
from marl.core.errors import EnvError, SettingError
from marl.core.seeding import derive_seed
from marl.core.settings import Part
from marl.envs.contract import Actions, EnvContext
from marl.unity.environment import UnityEnv
from marl.unity.process import find_executable
from marl.unity.server import Server
from marl.unity.settings import UnitySettings
from tests.unity.support import build, episodes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="scripts stand in for builds")

PATIENT = 300  # seconds; the stand-in may have to compile skirmish on a busy machine

# Like a build, it has a child (Unity's crash handler) and writes a log.
GAME = """
import subprocess
from marl.unity import player
from tests.unity.scenes import Ticks, copies
subprocess.Popen(["sleep", "1000"])
with open(sys.argv[sys.argv.index("-logFile") + 1], "w") as log:
    print(*sys.argv[1:], file=log)
port = int(sys.argv[sys.argv.index("--mlagents-port") + 1])
player.play(copies(Ticks, 10), port, player.Appearance())
"""


def family(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def assert_all_end(processes):
    def running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 60
    while (left := list(filter(running, processes))) and time.monotonic() < deadline:
        time.sleep(0.02)
    for process in left:
        process.kill()
    assert not left


def charge(env, rows):
    """Shoot at the first enemy in range, or else walk east. Every third team never shoots."""
    allowed = rows.view["avail_actions"][rows.n_ended :]
    shoots = rows.slot[rows.n_ended :, None, None] % 3 > 0
    liking = np.where(shoots, [1, 2, 2, 2, 3, 2, 9, 8, 7], [1, 2, 2, 2, 3, 2, 0, 0, 0])
    return Actions((allowed * liking).argmax(-1)[..., None], np.zeros((len(allowed), 3, 0)))


def test_stand_ins_play_exactly_as_skirmish_does(tmp_path):
    context = EnvContext(n_copies=2, seed=3, log_dir=tmp_path)
    with UnityEnv(UnitySettings(num_areas=3, timeout=PATIENT), context) as env:
        assert env.n_slots == 6 and not env.exclusive and not env.spec.state
        played = list(islice(episodes(env, charge), 60))
        players = [psutil.Process(scene.link.process.pid) for scene in env.scenes]
        assert not [m for p in players for m in p.memory_maps() if "libtorch" in m.path]
    assert not any(player.is_running() for player in players)
    assert {episode.info["battle_won"] for episode in played} == {0, 1}

    for copy in range(2):
        ours = [episode for episode in played if episode.slot // 3 == copy]
        direct = Part.named(ENVIRONMENTS, "skirmish").build(EnvContext(3))
        truths = episodes(direct, charge, seed=derive_seed(3, copy))
        for episode, truth in zip(ours, truths, strict=False):
            assert (episode.slot % 3, episode.info) == (truth.slot, truth.info)
            assert episode.team_return == pytest.approx(truth.team_return, abs=1e-4)
            assert episode.truncated == truth.truncated
            for view, true_view in zip(episode.views[:-1], truth.views[:-1], strict=True):
                for name, array in view.items():
                    np.testing.assert_array_equal(array, true_view[name])


def test_a_build_gets_unitys_flags_and_is_ended_with_its_children(tmp_path):
    path = build(tmp_path / "my.app builds", GAME)
    settings = UnitySettings(path.with_suffix(""), ("a b", "$c"), no_graphics=True, timeout=PATIENT)
    with UnityEnv(settings, EnvContext(log_dir=tmp_path / "logs")) as env:
        assert next(episodes(env)).team_return == 110
        link = env.scenes[0].link
        processes = family(link.process.pid)
        listening = [
            c.laddr.ip
            for c in psutil.Process().net_connections()
            if c.status == "LISTEN" and c.laddr.port == link.port
        ]
    assert listening in (["127.0.0.1"], ["::ffff:127.0.0.1"])
    log = tmp_path / "logs" / "player-0.log"
    flags = f"-nographics -batchmode a b $c --mlagents-port {link.port} -logFile {log}\n"
    assert log.read_text() == flags and len(processes) == 2
    assert_all_end(processes)
    env.close()


def test_a_killed_player_is_reported_with_its_log_and_leaves_no_orphan(tmp_path):
    with UnityEnv(UnitySettings(build(tmp_path, GAME), timeout=PATIENT), EnvContext()) as env:
        processes = family(env.scenes[0].link.process.pid)
        processes[0].kill()
        with pytest.raises(
            EnvError, match=r"(?s)killed by SIGKILL.*player-0\.log.*--mlagents-port"
        ):
            next(episodes(env))
    assert_all_end(processes)


def test_a_crash_before_the_handshake_shows_what_was_printed(tmp_path):
    path = build(tmp_path, "print('libGL.so.1: cannot open'); sys.exit(127)")
    with pytest.raises(EnvError, match=r"(?s)exited with code 127.*libGL\.so\.1"):
        UnityEnv(UnitySettings(path, timeout=PATIENT), EnvContext())


def test_a_build_that_never_connects_is_ended(tmp_path):
    before = set(psutil.Process().children())
    settings = UnitySettings(build(tmp_path, "import time; time.sleep(1000)"), timeout=0.2)
    with pytest.raises(EnvError, match=r"did not connect to port \d+ within 0\.2 s"):
        UnityEnv(settings, EnvContext(n_copies=2))
    assert set(psutil.Process().children()) <= before


TRAINER = f"""
from tests.unity.support import *
env = UnityEnv(UnitySettings(timeout={PATIENT}), EnvContext(log_dir=Path(sys.argv[1])))
print(flush=True)
for _ in episodes(env):
    pass
"""


@pytest.mark.parametrize("blow", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_nothing_outlives_a_trainer_that_never_calls_close(tmp_path, blow):
    with subprocess.Popen([build(tmp_path, TRAINER), tmp_path], stdout=subprocess.PIPE) as trainer:
        trainer.stdout.readline()
        processes = family(trainer.pid)
        os.kill(trainer.pid, blow)
        assert_all_end(processes)
    assert len(processes) == 3  # the trainer, its player and their guard


def test_a_busy_port_is_named():
    first = Server()
    try:
        with pytest.raises(EnvError, match=f"port {first.port}: it is busy"):
            UnityEnv(UnitySettings(editor=True, port=first.port), EnvContext())
    finally:
        first.close()


def test_there_is_one_editor():
    with pytest.raises(SettingError, match="batch_size_run: must be 1"):
        UnityEnv(UnitySettings(editor=True), EnvContext(n_copies=2))


def test_a_build_is_found_by_file_stem_or_folder(tmp_path):
    path = build(tmp_path / "v1.exe.x86_64 [new]", "")
    for given in (path, path.with_suffix(""), path.parent):
        assert find_executable(given) == path
    inside = build(tmp_path / "Game.app" / "Contents" / "MacOS", "", "My Game")
    assert find_executable(tmp_path / "Game.app") == inside


def test_each_wrong_path_says_what_is_wrong(tmp_path):
    path = build(tmp_path, "")
    with pytest.raises(SettingError, match=r"no Unity build at.*Did you mean 'game\.x86_64'"):
        find_executable(tmp_path / "gane.x86_64")
    path.write_bytes(b"MZ, a Windows program")
    with pytest.raises(EnvError, match="Is it a build for this system"):
        UnityEnv(UnitySettings(path), EnvContext())
    path.chmod(0o644)
    with pytest.raises(SettingError, match="chmod"):
        find_executable(path)
    build(tmp_path, "", "other.x86_64")
    with pytest.raises(SettingError, match="holds 2 builds"):
        find_executable(tmp_path)


def test_only_the_stand_in_has_its_banner_and_task_name():
    assert UnitySettings(map_name="2s3z").task() == "unity-stand-in-2s3z"
    assert "stand-in for Unity" in UnitySettings().banner()
    named_alike = UnitySettings(Path("builds/stand-in 3m.exe"))
    assert (named_alike.task(), named_alike.banner()) == ("unity-build-stand-in_3m", None)
    assert UnitySettings(editor=True).task() == "unity-editor"


@pytest.mark.parametrize(
    "keys", [{"map_name": "4m"}, {"editor": True, "path": Path("game")}, {"behaviour": "A,"}]
)
def test_impossible_settings_are_refused_before_anything_starts(keys):
    with pytest.raises(SettingError, match=next(iter(keys))):
        UnitySettings(**keys)
