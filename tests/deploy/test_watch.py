import re
import shutil
import threading

import imageio_ffmpeg
import numpy as np
import pytest

from marl.checkpoints.checkpoint import find_checkpoint
from marl.cli import main
from marl.deploy.watch import Showing, stage_for_watching
from marl.envs.canvas import BLUE, RED
from marl.viewing import recording
from tests.deploy.support import play, untrained
from tests.unity.support import launcher
from tests.viewing import screen
from tests.viewing.screen import CLOCK, gif_frames, ticks
from tests.waiting import eventually


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    words = f"config=iql {CLOCK} env_args.action_repeat=4"
    return untrained(tmp_path_factory.mktemp("run"), words, steps=[(10, 2.0), (20, 1.0)])


def watch(*words):
    return main(["watch", *map(str, words)])


def test_a_gif_holds_every_frame_under_action_repeat(run, tmp_path, capsys):
    assert watch(run, "--output", tmp_path / "a.gif", "--episodes", 2, "--load-step", "best") == 0
    assert ticks(gif_frames(tmp_path / "a.gif")) == 2 * [0, 1, 2, 3, 4, 5, 6]
    assert "Episode 1: return 6 in 2 steps (checkpoint 10)" in capsys.readouterr().out
    assert [file.name for file in tmp_path.iterdir()] == ["a.gif"]


def test_so_does_an_mp4_whatever_its_size_and_name(run, tmp_path, monkeypatch, capsys):
    settings = ("env_args.time_limit=5", "load_step=best")
    monkeypatch.chdir(tmp_path)
    assert watch(run, "--output=-a b.mp4", "--fps", 5, "with", *settings) == 0
    assert "(checkpoint 10)" in capsys.readouterr().out
    reader = imageio_ffmpeg.read_frames(str(tmp_path / "-a b.mp4"))
    header = next(reader)
    assert (header["size"], header["fps"]) == ((46, 32), 5)
    assert ticks(np.frombuffer(f, np.uint8).reshape(32, 46, 3) for f in reader) == [
        0,
        1,
        2,
        3,
        4,
        5,
    ]


def test_a_gif_stops_growing_at_its_limit(run, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(recording, "MAX_GIF_PIXELS", 3 * 31 * 45)
    assert watch(run, "--output", tmp_path / "a.gif") == 0
    assert ticks(gif_frames(tmp_path / "a.gif")) == [0, 1, 2] and "An MP4 can" in caplog.text


def test_it_shows_the_first_test_episode_to_its_last_frame(tmp_path, capsys):
    run = untrained(tmp_path / "run", "config=qmix env=skirmish")
    (game,) = play(tmp_path, run)
    assert watch(run, "--output", tmp_path / "a.gif") == 0
    assert f"return {game['return']:.6g} in {len(game['moves'])} steps" in capsys.readouterr().out
    first, *_, last = gif_frames(tmp_path / "a.gif")

    def sides_standing(frame):
        return sum((np.abs(frame - np.array(c)).sum(-1) < 30).sum() > 50 for c in (BLUE, RED))

    assert (sides_standing(first), sides_standing(last)) == (2, 1)


def test_a_team_from_the_unity_stand_in_is_drawn_on_the_task_it_hosts(tmp_path):
    run = untrained(tmp_path / "run", "config=qmix env=unity env_args.map_name=2s3z")
    assert watch(run, "--output", tmp_path / "a.gif") == 0
    assert len(gif_frames(tmp_path / "a.gif")) > 5


def test_a_unity_build_is_watched_in_its_own_window_in_real_time(tmp_path, capsys):
    build = launcher(tmp_path / "build", CLOCK)
    words = f"config=iql env=unity env_args.path={build} env_args.no_graphics=True"
    run = untrained(tmp_path / "run", words, screen.Clock.spec)
    assert watch(run, "--episodes", 2) == 0
    assert "Episode 1: return 6 in 6 steps" in capsys.readouterr().out
    unity = stage_for_watching(find_checkpoint(run), ["env_args.width=640"]).env.settings
    assert (unity.test_time_scale, unity.no_graphics, unity.width, unity.height) == (1, 0, 640, 720)
    assert watch(run, "--output", tmp_path / "a.gif") == 1
    assert "draws itself" in capsys.readouterr().err


def test_follow_takes_up_new_checkpoints_between_episodes(run, tmp_path, monkeypatch, capsys):
    live, episode = tmp_path / "live", Showing.episode
    shutil.copytree(run / "10", live / "10")
    happenings = iter(
        [
            lambda: shutil.copytree(run / "20", live / "20.partial"),
            lambda: (live / "20.partial").rename(live / "20"),
            lambda: (live / "30").mkdir(),  # one that can't be read
            lambda: None,
        ]
    )

    def while_the_run_goes_on(self, show):
        next(happenings)()
        return episode(self, show)

    monkeypatch.setattr(Showing, "episode", while_the_run_goes_on)
    assert watch(live, "--follow", "--episodes", 4, "--output", tmp_path / "a.gif") == 0
    assert re.findall(r"checkpoint (\d+)", capsys.readouterr().out) == ["10", "10", "20", "20"]


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ([], "no display to open a window on. Record instead: add --output team.gif"),
        (["--output", "a.avi"], "must end in .gif or .mp4"),
        (["--output", "a.gif", "with", "env_args.draws=False"], "draws no pictures"),
        (["--output", "a.gif", "with", "env=skirmish"], "but here it would play 3 agents"),
        (["--output", "a.gif", "with", "test_greedy=False"], "test_greedy: it has no effect here"),
        (["--output", "old.gif/a.gif"], "Can't write"),
        (["--output", "old.gif", "with", "env_args.draws=False"], "draws no pictures"),
    ],
)
def test_a_refusal_names_its_cause_and_touches_no_file(
    run, tmp_path, monkeypatch, capsys, words, problem
):
    screen.without_display(monkeypatch)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.gif").write_text("old")
    assert watch(run, *words) == 1
    assert problem in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.services
def test_the_window_plays_until_it_is_closed(run, monkeypatch):
    codes, seen = [], set()

    def all_ticks_seen():
        red, green, _ = screen.screenshot()[480, 640]
        seen.update([red // 40] * (green == 200).item())
        return seen == set(range(7))

    with screen.xvfb(monkeypatch):
        watching = threading.Thread(target=lambda: codes.append(watch(run)), daemon=True)
        watching.start()
        eventually(all_ticks_seen)
        eventually(lambda: screen.press_escape() or codes)
    assert codes == [0]
