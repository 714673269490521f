"""Running the library from the words that a user would type after ``with``."""

import shlex
import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from marl.compat.pymarl_models import saved_config
from marl.config import presets, resolve
from marl.core.batch import EpisodeBatch
from marl.core.collection import Demand
from marl.core.scheme import team_layout
from marl.experiment.build import build
from marl.experiment.folders import RunFolders
from marl.experiment.run import execute

ROOT = Path(__file__).parents[1]
PRESETS = presets.preset_names("algs")
CUE, CHAOS = "env=tests.tasks:Cue", "env=tests.tasks:Chaos"
QUIET = "seed=1 use_cuda=False use_tensorboard=False"


def configure(words):
    return resolve(shlex.split(words), saved_config)


@contextmanager
def parts_of(words):
    with build(configure(f"{QUIET} {words}").settings) as parts:
        yield parts


def collect(parts, n_episodes):
    """Finished episodes, played by the untrained controller."""
    episodes = []
    while len(episodes) < n_episodes:
        episodes += parts.runner.collect(Demand(n_episodes - len(episodes)), 0).episodes
    return episodes[:n_episodes]


def batch_of(parts, n_episodes):
    layout = team_layout(parts.runner.spec, parts.runner.settings.rewards.common_reward)
    layout = layout.extended(parts.learner.mac.extra_scheme())
    return EpisodeBatch.from_episodes(layout, collect(parts, n_episodes))


class Run:
    """Trains or evaluates in this process. ``curves[name]`` lists (t_env, value)."""

    def __init__(self, words, folder):
        self.curves = defaultdict(list)
        results = shlex.quote(f"local_results_path={folder}")
        self.config = configure(f"{QUIET} {results} {words}")
        folders = RunFolders.claim(self.config.settings)
        self.models = folders.models
        self.latest = execute(self.config, folders, [self])

    def write(self, t_env, statistics):
        for name, value in statistics.items():
            self.curves[name].append((t_env, value))

    def close(self):
        pass

    flush = close

    @property
    def steps_saved(self):
        return sorted(int(path.name) for path in self.models.iterdir())


def command(words):
    return [sys.executable, str(ROOT / "main.py"), *shlex.split(words)]


def run_main(words, cwd):
    return subprocess.run(command(words), cwd=cwd, capture_output=True, text=True, timeout=600)
