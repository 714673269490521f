"""A stand-in for ML-Agents' model runner, written from its C# source, and a memory task on it.

python -m tests.export.game    # the figures in docs/deploying.md
"""

import itertools
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

from marl.cli import main
from tests.learners.test_learning import recipe
from tests.running import CUE, Run

NO_CUE = 3


class ModelRunner:
    """Runs the model on every row put since the last tick, terminal ones too.

    Package 2 zeroes a terminal row's readings. Later ones leave a vector's as they find them.
    """

    def __init__(self, file, package):
        self._session, self._package = onnxruntime.InferenceSession(str(file)), package
        self._blank = np.zeros(self._session.get_inputs()[-1].shape[1:], np.float32)
        self._memories, self._rows, self._readings = {}, [], np.zeros((0, 4), np.float32)

    def put(self, agent_id, reading):
        """No reading marks a terminal row."""
        self._rows.append((agent_id, reading))

    def decide(self):
        """Each deciding agent's action, and whether its memory was blank."""
        rows, self._rows, memories = self._rows, [], []
        if not rows:
            return []
        if len(rows) != len(self._readings) or self._package == 2:
            self._readings = np.zeros((len(rows), 4), np.float32)
        for row, (agent_id, reading) in enumerate(rows):
            if reading is None:
                self._memories.pop(agent_id, None)
            else:
                self._readings[row] = reading
            memories.append(self._memories.get(agent_id, self._blank))
        masks = np.ones((len(rows), 3), np.float32)
        feed = {"obs_0": self._readings, "action_masks": masks, "recurrent_in": np.stack(memories)}
        actions, after = self._session.run(["discrete_actions", "recurrent_out"], feed)
        self._memories.update(zip([agent_id for agent_id, _ in rows], after, strict=True))
        return [
            (actions[row, 0], not memories[row].any())
            for row, (_, reading) in enumerate(rows)
            if reading is not None
        ]


class Game(NamedTuple):
    period: int  # the Decision Requester's
    package: int = 4
    asks_at_start: bool = False  # RequestDecision() in OnEpisodeBegin
    disables: bool = False  # between episodes, which gives each agent a new id


GAMES = {
    "Decision Period 1": Game(1),
    "Decision Period 5, package 2": Game(5, package=2),
    "Decision Period 5, package 4": Game(5),
    "and RequestDecision() in OnEpisodeBegin": Game(5, asks_at_start=True),
    "or agents disabled and enabled": Game(5, disables=True),
}


def play(file, game):
    """``tests.tasks.Cue`` with a delay of 2: the mean return, and the share of blank starts.

    Each pair of cues is played once, after an episode that is not counted.
    """
    runner, ticks, ids = ModelRunner(file, game.package), itertools.count(), np.arange(2)
    returns, blank = [], []
    for cues in [(0, 0), *itertools.product(range(3), repeat=2)]:
        for step in range(3):
            while next(ticks) % game.period and not (game.asks_at_start and step == 0):
                runner.decide()
            for agent_id, cue in zip(ids, cues, strict=True):
                runner.put(agent_id, np.eye(4)[NO_CUE if step else cue])
            actions, was_blank = zip(*runner.decide(), strict=True)
            blank += was_blank * (step == 0)
        returns.append(np.equal(actions, cues).mean())
        for agent_id in ids:
            runner.put(agent_id, None)
        ids = ids + 2 * game.disables
    return np.mean(returns[1:]), np.mean(blank[2:])


def trained_model(folder, config, seed):
    task = f"{CUE} env_args.delay=2 obs_agent_id=False use_rnn=True test_interval=1e9"
    run = Run(
        f"config={config} {task} {recipe(config, 300, 3)} save_model=True seed={seed}", folder
    )
    assert main(["export", str(run.models), "--output", str(folder / "team.onnx")]) == 0
    return folder / "team.onnx"


if __name__ == "__main__":
    table = []
    for config in ("vdn", "ippo"):
        with tempfile.TemporaryDirectory() as scratch:
            files = [trained_model(Path(scratch, str(seed)), config, seed) for seed in (1, 2, 3)]
            for name, game in GAMES.items():
                returns = ", ".join(f"{play(file, game)[0]:.2f}" for file in files)
                table.append(f"{config:5} {name:42} {returns}")
    print(*table, sep="\n")
