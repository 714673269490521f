import signal
from contextlib import closing

import numpy as np
import pytest

from marl.core.seeding import EpisodeSeeds
from marl.envs.canvas import PAPER
from marl.envs.contract import EnvContext
from marl.envs.factory import make_env
from marl.viewing import live_view
from marl.viewing.live_view import LiveView
from marl.viewing.tiles import Mosaic, Replica, pack_world
from tests.running import Run, configure
from tests.viewing import screen
from tests.viewing.screen import CLOCK
from tests.waiting import eventually


def test_tiles_fill_rows_and_large_or_grey_frames_fit():
    mosaic = Mosaic(5, np.zeros((1000, 600, 3)))
    for tile in range(5):
        mosaic.put(tile, np.full((1000 + tile, 600), tile + 1))
    assert mosaic.pixels.shape == (2 * 500 + 4, 3 * 300 + 8, 3)
    assert mosaic.pixels[::504, ::304, 2].tolist() == [[1, 2, 3], [4, 5, 0]]


@pytest.mark.parametrize(
    ("name", "n_copies"), [("skirmish", 12), ("foraging", 2), ("spread", 1), ("warehouse", 4)]
)
def test_the_replica_draws_what_the_task_itself_would(name, n_copies):
    config = configure(f"config=iql env={name}")
    env = make_env(config.settings.env, EnvContext(n_copies))
    env.reset(EpisodeSeeds(3))
    expected = Mosaic(min(n_copies, 9), env.render(0))
    for tile in range(expected.n_tiles):
        expected.put(tile, env.render(tile))
    assert (Replica(f'{{"env": "{name}"}}').paint(pack_world(env)) == expected.pixels).all()


def test_with_no_display_it_says_so_and_trains_on(tmp_path, monkeypatch, capsys):
    screen.without_display(monkeypatch)
    assert Run(f"config=iql {CLOCK} render=True t_max=50", tmp_path).latest["episode"] >= 8
    assert "There is no display to open a window on. To record" in capsys.readouterr().out


def tiles_across(colour_of):
    """How many tiles a line through the upper row crosses."""
    line = colour_of(screen.screenshot()[470])
    return int((np.diff(line.astype(int)) == 1).sum())


@pytest.mark.services
@pytest.mark.parametrize(
    ("env", "lit"), [("env=skirmish", lambda p: p.any(-1)), (CLOCK, lambda p: p[:, 1] == 200)]
)
def test_the_copies_are_seen_tiled_and_closing_the_window_stops_nothing(
    tmp_path, monkeypatch, env, lit
):
    see, steps = LiveView.see, {"before": 0, "after": 0}

    def look_then_close(view, env, rows):
        steps["before" if view.window.is_open else "after"] += 1
        if steps == {"before": 3, "after": 0}:
            eventually(lambda: see(view, env, rows) or tiles_across(lit) == 3)
            if "skirmish" in str(env):
                assert np.isclose(screen.screenshot(), PAPER, atol=4).all(-1).mean() > 0.5
            eventually(lambda: screen.press_escape() or not view.window.is_open)
            assert view.window.process.returncode == 0
        see(view, env, rows)

    words = f"config=iql {env} batch_size_run=6 t_max=400 test_nepisode=6 batch_size=4"
    monkeypatch.setattr(LiveView, "see", look_then_close)
    with screen.xvfb(monkeypatch):
        watched = Run(f"{words} render=True", tmp_path)
    assert steps["before"] == 3 and steps["after"] > 60
    assert watched.curves == Run(words, tmp_path).curves


@pytest.mark.services
def test_a_frozen_window_costs_frames_and_no_waiting(monkeypatch):
    monkeypatch.setattr(live_view, "FPS", 1e9)
    monkeypatch.setattr(live_view, "DRAWING_SHARE", 1e9)
    config = configure(f"config=iql {CLOCK}")
    env, drawn = make_env(config.settings.env, EnvContext()), []
    rows = env.reset(EpisodeSeeds(0))
    monkeypatch.setattr(env, "render", lambda slot: drawn.append(slot) or np.zeros((500, 500, 3)))
    with screen.xvfb(monkeypatch), closing(LiveView(config)) as view:
        view.window.process.send_signal(signal.SIGSTOP)
        for _ in range(10_000):
            view.see(env, rows)
    assert 1 <= len(drawn) <= 3  # no more than the pipe, the sender and the outbox hold


@pytest.mark.services
def test_an_environment_without_pictures_turns_the_view_off(tmp_path, monkeypatch, caplog):
    with screen.xvfb(monkeypatch):
        Run(f"config=iql {CLOCK} env_args.draws=False render=True t_max=50", tmp_path)
    assert caplog.text.count("The live view is off") == 1
