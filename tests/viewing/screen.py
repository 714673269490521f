"""A display of the test's own, and a task whose pictures can be read back."""

import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageGrab, ImageSequence

from marl import ActionSpec, EnvSpec, Observation, Outcome, Sensor, TeamEnv, WrapperSettings

CLOCK = "env=tests.viewing.screen:Clock"


@dataclass(frozen=True)
class ClockSettings(WrapperSettings):
    draws: bool = True


class Clock(TeamEnv):
    """Episodes of 6 ticks. The picture is green, with as much red as 40 times the tick."""

    Settings = ClockSettings
    spec = EnvSpec(1, (Sensor("obs", (1,)),), ActionSpec((2,)))

    def reset(self, seed):
        self.tick, self.picture = 0, np.zeros((31, 45, 3), np.uint8)
        return Observation([[0]])

    def step(self, actions):
        self.tick += 1
        return Observation([[self.tick]]), Outcome(1.0, terminated=self.tick == 6)

    def render(self):
        self.picture[:] = (40 * self.tick, 200, 0)
        return self.picture if self.settings.draws else None


def gif_frames(path):
    with Image.open(path) as gif:
        return [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]


def ticks(frames):
    return [round(frame[5, 5, 0] / 40) for frame in frames]


def without_display(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")  # what SDL falls back on


@contextmanager
def xvfb(monkeypatch):
    """Xvfb picks a free display number, and says which."""
    command = [
        "Xvfb",
        "-displayfd",
        "1",
        "-screen",
        "0",
        "1280x960x24",
        "-nolisten",
        "tcp",
        "-noreset",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            monkeypatch.setenv("DISPLAY", f":{int(server.stdout.readline())}")
            monkeypatch.setenv("SDL_VIDEODRIVER", "x11")
            yield
        finally:
            server.terminate()


def screenshot():
    return np.array(ImageGrab.grab(xdisplay=os.environ["DISPLAY"]).convert("RGB"))


def press_escape():
    """With no window manager, keys go to the window under the pointer: that in the middle."""
    subprocess.run(
        ["xdotool", "mousemove", "600", "440", "sleep", "0.1", "key", "Escape"], check=True
    )
