"""Rewrites the tables of docs/results.md from the runs of the sweeps in this folder.

    marl sweep benchmarks/scores/foraging.yaml
    python benchmarks/scores/summarise.py foraging

Needs the extra results, and those of the tasks.
"""

import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from marl.checkpoints.checkpoint import find_checkpoint, find_step
from marl.config import resolve
from marl.deploy.stage import Stage
from marl.deploy.tournament import Tournament
from marl.experiment.build import build
from marl.experiment.display import Display
from marl.experiment.logger import Logger
from marl.experiment.loop import Loop
from marl.experiment.training import Solo
from marl.results.comparison import finished_trials
from marl.results.curves import Line, lines
from marl.results.groups import Group, group_trials
from marl.results.runs import find_runs
from marl.results.tables import as_markdown
from marl.results.trials import Trial, join_resumed

PAGE = Path(__file__).parents[2] / "docs" / "results.md"
RETURN, WINS = "test_return_mean", "test_battle_won_mean"
FRESH_EPISODES = 200


class Seeds(NamedTuple):
    """One algorithm on one task."""

    group: Group
    trials: list[Trial]  # in the order of their seeds
    metric: str

    def curves(self) -> list[Line]:
        return lines(trial.curves([self.metric])[self.metric] for trial in self.trials)


def number(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 10 else f"{value:.1f}"


def first(seeds: Seeds) -> str:
    return " ".join(number(y[0]) for _, y in seeds.curves())


def final(seeds: Seeds) -> str:
    return " ".join(number(y[-1]) for _, y in seeds.curves())


def best_of_mean(seeds: Seeds) -> str:
    """Each seed's k-th test falls in the same interval, so none is interpolated."""
    return f"{np.mean([y for _, y in seeds.curves()], axis=0).max():.3f}"


def with_interval(score: Callable[[np.ndarray], float], seeds: Seeds) -> str:
    """Student's 95% interval of the mean: a bootstrap of three runs could not leave their range."""
    scores = np.array([score(y) for _, y in seeds.curves()])
    mean, margin = scores.mean(), stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores)
    digits = 2 if abs(mean) < 10 else 1
    return f"{mean:.{digits}f} ± {margin:.{digits}f}"


def played_again(words: Callable[[Trial], str], seeds: Seeds) -> str:
    scores = []
    for trial in seeds.trials:
        models = models_of(trial)
        typed = f"evaluate=True use_cuda=False test_nepisode={FRESH_EPISODES} {words(trial)}"
        config = resolve(
            [f"checkpoint_path={models}", *typed.split()],
            lambda choice: find_checkpoint(choice.checkpoint_path, choice.load_step).config,
        )
        checkpoint = find_checkpoint(models, config.settings.load_step)
        with build(config.settings, checkpoint) as parts:
            loop = Loop(config, Solo(config, parts), Logger(), Display())
            loop.load_for_testing(checkpoint)
            scores.append(loop.test()[seeds.metric])
    return " ".join(map(number, scores))


def against(rival: str, seeds: Seeds) -> str:
    """The last policy's matches on both sides, against random play or its own earliest step."""
    cells = []
    for trial in seeds.trials:
        models = models_of(trial)
        last, earliest = find_step(models), find_step(models, 1)
        entrants = {"last": last, rival: None if rival == "random" else earliest}
        stage = Stage.of(last, [], every_team=True).seeded(1)
        with stage.open_match(last.behaviours) as match:
            home, away = Tournament(match, stage, entrants).play(FRESH_EPISODES // 2)
        cells.append(f"{home.won + away.lost}-{home.drawn + away.drawn}-{home.lost + away.won}")
    return ", ".join(cells)


def final_elo(seeds: Seeds) -> str:
    return " ".join(f"{y[-1]:,.0f}" for _, y in seeds._replace(metric="elo").curves())


def models_of(trial: Trial) -> Path:
    return trial.last.path.parents[1] / "models" / str(trial.last.token)


def minutes(seeds: Seeds) -> str:
    return f"{sum(run.seconds for trial in seeds.trials for run in trial.parts) / 60:.1f}"


def on_reference(package: str) -> dict[str, Callable[[Seeds], str]]:
    def words(trial: Trial) -> str:
        return f"env=gym env_args.key={package}:{trial.last.task}"

    return {f"Final, on {package}": partial(played_again, words)}


FINAL = {"Final test, by seed": final}
BEST = {"Best of the mean": best_of_mean}
INTERVALS = {
    **FINAL,
    "Final test": partial(with_interval, lambda curve: curve[-1]),
    "All tests but the first": partial(with_interval, lambda curve: curve[1:].mean()),
}
COLUMNS: dict[str, dict[str, Callable[[Seeds], str]]] = {
    "foraging": {**BEST, **FINAL, **on_reference("lbforaging")},
    "warehouse": {**BEST, **FINAL, **on_reference("rware")},
    "every-skirmish": INTERVALS,
    "every-spread": INTERVALS,
    "tasks": {
        "First test, by seed": first,
        **FINAL,
        "Best checkpoint, afresh": partial(played_again, lambda _: "load_step=best"),
    },
    "spread": {"First test, by seed": first, **FINAL},
    "games": FINAL,
    "telling": FINAL,
    "hunt": FINAL,
    "untuned": {"First test, by seed": first, **FINAL},
    "newer": INTERVALS,
    "entities": INTERVALS,
    "soccer": {
        "Final Elo": final_elo,
        "Against random play": partial(against, "random"),
        "Against its step 500,000": partial(against, "early"),
    },
    "smax": {
        **FINAL,
        "Final, on the package": partial(played_again, lambda _: "env_args.compiled=False"),
    },
    "smax-untuned": FINAL,
    "overcooked": FINAL,
    "cheetah": FINAL,
    "warehouse-4ag": {**FINAL, **on_reference("rware")},
}


def table(sweep: str) -> str:
    grouping = group_trials(join_resumed(find_runs([Path("results/scores") / sweep])))
    rows = [["Task", "Algorithm", "Steps", *COLUMNS[sweep], "Minutes"]]
    for group, finished in finished_trials(grouping, RETURN, np.inf).items():
        trials = sorted(finished, key=lambda trial: trial.last.settings["seed"])
        seeds = Seeds(group, trials, WINS if trials[0].curves([WINS]) else RETURN)
        cells = [column(seeds) for column in COLUMNS[sweep].values()]
        steps = f"{group.settings['t_max']:,}"
        rows.append([group.task, group.method, steps, *cells, minutes(seeds)])
    if grouping.notes:
        sys.exit("\n".join(grouping.notes))
    return as_markdown(rows)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        text = PAGE.read_text(encoding="utf-8")
        (place,) = re.finditer(rf"<!-- {name} -->\n(.*?)<!-- end -->", text, re.DOTALL)
        start, stop = place.span(1)
        PAGE.write_text(text[:start] + table(name) + text[stop:], encoding="utf-8")
