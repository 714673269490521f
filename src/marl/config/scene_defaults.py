"""Defaults that follow from the scene. Every rule is in this file.

The components' own defaults are those of papers, whose episodes are short and rewarded often.
These rules read the scene's episode length, areas, agents and bytes a step, and how rare its
rewards are. They never read its name, the machine or ``t_max``: a longer run begins as a shorter.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import ROUND_DOWN, Context
from typing import Any, NamedTuple

from marl.config.resolve import Config
from marl.config.sources import Entry
from marl.core.specs import EnvSpec
from marl.core.survey import Survey

BUFFER_BYTES = 1e9
LONG_EPISODE = 100  # steps
RARE_REWARD = 0.02  # of the steps
HEAVY_BATCH_BYTES = 32e6
HEAVY_STEP_BYTES = 1000
SMALL_IMAGE = 40  # cells a side
MINIBATCH_AGENT_STEPS = 768
FRAGMENT = 32  # steps
TEST_SHARE = 0.1

# The keys that rules choose, each with those that, if set, are another way to say the same.
KEYS: dict[str, tuple[str, ...]] = {
    "test_nepisode": (),
    "test_interval": (),
    "test_share": ("test_interval",),
    "test_give_up": ("test_interval", "test_share"),
    "test_at_start": ("test_interval",),
    "test_greedy": (),
    "image_encoder": (),
    "buffer_steps": ("buffer_size",),
    "window": (),
    "burn_in": (),
    "updates_per_step": ("updates_per_episode",),
    "gamma": (),
    "td_lambda": ("q_nstep",),
    "target_update_interval_or_tau": (),
    "success_share": (),
    "prioritised_replay": (),
    "epsilon_anneal_time": (),
    "epsilon_finish": (),
    "exploration_hold": (),
    "noise_anneal_time": (),
    "rollout_steps": ("batch_size",),
    "fragment_steps": ("q_nstep",),
    "n_minibatches": (),
    "epochs": (),
    "advantage_floor": (),
    "entropy_coef": (),
    "lr": (),
}


@dataclass(frozen=True)
class Scene:
    spec: EnvSpec
    survey: Survey
    step_bytes: int  # of one team, as stored

    @property
    def length(self) -> int:
        """Steps an episode, to a power of two, so that chance seldom changes a setting."""
        return 2 ** round(math.log2(self.survey.episode_steps))

    @property
    def is_sparse(self) -> bool:
        return self.survey.rewarded_share < RARE_REWARD

    @property
    def rewards_an_episode(self) -> float:
        return self.survey.rewarded_share * self.survey.episode_steps

    @property
    def is_barren(self) -> bool:
        """Most episodes earn nothing at all."""
        return self.is_sparse and self.rewards_an_episode < 0.25

    @property
    def why_not_whole(self) -> str | None:
        """Why whole episodes are too much to train on, if they are."""
        if self.survey.episode_steps > LONG_EPISODE:
            return "episodes are long"
        if 32 * self.length * self.step_bytes > HEAVY_BATCH_BYTES:
            return "a batch of whole episodes would be large"
        return None

    @property
    def why_in_steps(self) -> str | None:
        """Why stretches of episodes serve better, if they do."""
        return self.why_not_whole or ("rewards are rare" if self.is_sparse else None)

    def __str__(self) -> str:
        survey, rewards = self.survey, "rare" if self.is_sparse else "frequent"
        return (
            f"episodes of about {survey.episode_steps:,} steps at random, {rewards} rewards, "
            f"{self.step_bytes:,} bytes a step, {survey.n_areas:,} at once"
        )


class Choice(NamedTuple):
    value: Any
    reason: str


class Choices(dict[str, Choice]):
    """What the rules chose for a run, by key."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._config = config

    def value(self, key: str) -> Any:
        return self[key].value if key in self else self._config.values.get(key)

    def reads(self, key: str) -> bool:
        return key in self._config.values

    def is_set(self, *keys: str) -> bool:
        return any(key in self._config.entries for key in keys)

    def offer(self, key: str, value: Any, reason: str) -> None:
        """Choose it, unless the run does not read the key or something has set it."""
        if self.reads(key) and is_open(key, self._config.entries):
            self[key] = Choice(value, reason)

    def limit(self, key: str, most: float, reason: str) -> None:
        """``offer``, which also lowers the value of a shipped preset."""
        self.offer(key, most, reason)
        if key in lowerable_keys(self._config) and (self.value(key) or 0) > most:
            self[key] = Choice(most, reason)

    def applied(self) -> Config:
        kept = {key: entry for key, entry in self._config.entries.items() if key not in self}
        chosen = {k: Entry(c.value, "from the scene", by_user=False) for k, c in self.items()}
        return replace(self._config, entries=kept).over(chosen)


def is_open(key: str, already_set: Iterable[str]) -> bool:
    return {key, *KEYS[key]}.isdisjoint(already_set)


def open_keys(config: Config) -> list[str]:
    """The keys whose values in ``config`` are not final until the scene has been seen."""
    keys = [key for key in KEYS if key in config.values and is_open(key, config.entries)]
    return keys if _follows_scene(config) else []


def lowerable_keys(config: Config) -> list[str]:
    """The keys that only a shipped preset has set, and for which a scene may be too large."""
    by_user = [key for key, entry in config.entries.items() if entry.by_user]
    keys = [key for key in ("buffer_steps", "updates_per_step") if key in config.entries]
    return [key for key in keys if is_open(key, by_user)] if _follows_scene(config) else []


def as_asked(config: Config) -> dict[str, Any]:
    """Its values for a file that is to give the same run: without those that are still open."""
    heeded = {name for key, rivals in KEYS.items() for name in (key, *rivals)}
    undecided = heeded - config.entries.keys() if _follows_scene(config) else set()
    values = config.values | config.pending
    return {key: value for key, value in values.items() if key not in undecided}


def choose(config: Config, scene: Scene) -> Choices:
    run = Choices(config)
    _tests(run, scene)
    _images(run, scene)
    if run.reads("buffer_steps"):
        _replay(run, scene)
        _exploration(run, scene)
    elif run.reads("rollout_steps"):
        _rollouts(run, scene)
        if run.reads("epsilon_finish"):
            _exploration(run, scene)
    return run


def _follows_scene(config: Config) -> bool:
    return config.settings.scene_defaults and not config.settings.checkpoint_path


def _tests(run: Choices, scene: Scene) -> None:
    # Every area plays, whether its episode is counted or not.
    areas = scene.survey.n_areas
    rounds = max(min(4000 // scene.length, 32) // areas, math.ceil(4 / areas))
    reason = "whole rounds of the areas, and few steps"
    if scene.is_sparse and not scene.survey.saw_a_time_limit:
        rounds = min(rounds, math.ceil(8 / areas))
        reason = "no time limit was seen, so each round of the areas may take very long"
        run.offer("test_give_up", 2 * TEST_SHARE, "one team that stands still holds a test up")
    run.offer("test_nepisode", min(rounds * areas, 128), reason)
    cost = math.ceil(run.value("test_nepisode") / areas) * areas * scene.length
    interval = 10_000 * math.ceil(cost * (1 / TEST_SHARE - 1) / 10_000)
    run.offer("test_interval", interval, f"a test takes about {cost:,} steps")
    run.offer("test_share", TEST_SHARE, "a test that takes longer puts the next one off")
    # If the survey saw no episode end, a first test finds out soonest whether any does.
    if (
        scene.why_in_steps
        and scene.survey.saw_an_ending
        and not (run.value("init_from") or run.value("critic_from"))
    ):
        run.offer("test_at_start", False, "an untrained team may stand still for very long")


def _images(run: Choices, scene: Scene) -> None:
    sensors = scene.spec.sensors + scene.spec.state
    sides = [max(sensor.shape[:2]) for sensor in sensors if sensor.kind == "image"]
    if sides and max(sides) <= SMALL_IMAGE:
        run.offer("image_encoder", "patches", "the images are small grids")


def _replay(run: Choices, scene: Scene) -> None:
    steps = max(int(_two_digits(BUFFER_BYTES / scene.step_bytes)), run.value("batch_size"))
    run.limit("buffer_steps", steps, f"as many as fit in {BUFFER_BYTES / 1e9:g} GB")
    if scene.is_sparse:
        share = 0.5 if scene.is_barren else 0.25
        run.offer("success_share", share, "rewards are rare, so the steps before them are replayed")
        run.offer("prioritised_replay", True, "a new kind of success then stands out from the rest")
    if not (why := scene.why_in_steps):
        return
    # Whoever counts in episodes means whole ones, where those will do.
    if scene.why_not_whole or not run.is_set("batch_size", "updates_per_episode"):
        run.offer("window", 16, f"{why}: a batch is {run.value('batch_size')} such stretches")
    if not (window := run.value("window")):
        return

    is_heavy = scene.step_bytes > HEAVY_STEP_BYTES
    # From single steps, a reward spreads only one step back with each replay.
    replays = (4 if is_heavy else 8) * (2 if window == 1 else 1)
    why = f"it is {'large' if is_heavy else 'small'}"
    if scene.is_sparse and replays < 8:
        replays, why = 8, "rewards are rare"
    rate = _two_digits(replays / (run.value("batch_size") * window))
    reason = f"each step is replayed {replays} times, as {why}"
    (run.limit if is_heavy else run.offer)("updates_per_step", rate, reason)
    if window > 1:
        run.offer("burn_in", min(window // 2, 10), "half a window warms the memory up")
        run.offer("td_lambda", 0.8, "a reward reaches back through a window in one update")
        run.offer("target_update_interval_or_tau", 0.04, "updates are few, so targets keep up")
        run.offer("lr", 1e-3, "updates are few")
        if scene.is_sparse and scene.rewards_an_episode >= 2:
            run.offer("gamma", 0.975, "several rewards an episode, so the next is within reach")
            run.offer("td_lambda", 0.5, "the next reward is within reach, but its time is luck")


def _exploration(run: Choices, scene: Scene) -> None:
    episodes = max(50, 4 * scene.survey.n_areas)
    steps, reason = int(_two_digits(episodes * scene.length)), f"about {episodes:,} episodes"
    if steps > 50_000:
        run.offer("epsilon_anneal_time", steps, reason)
        run.offer("noise_anneal_time", steps, reason)
    if scene.is_sparse:
        run.offer("epsilon_finish", 0.1, "rewards are rare")
        hold = 8 if scene.is_barren else 4
        run.offer("exploration_hold", hold, "rewards are rare, and dithering goes nowhere")


def _rollouts(run: Choices, scene: Scene) -> None:
    if not (why := scene.why_in_steps):
        return
    agents, areas = scene.spec.n_agents, scene.survey.n_areas
    minibatch = max(MINIBATCH_AGENT_STEPS // agents, 2 * FRAGMENT)  # steps
    # With no clip, a policy's second step on the same rollout would be off-policy. Q's is not.
    is_clipped = bool(run.value("eps_clip"))
    is_reused = is_clipped or run.reads("mixer")
    steps = max(minibatch * (4 if is_reused else 1), FRAGMENT * areas)
    reason = f"{why}: {steps * agents:,} agent steps, wherever the episodes stand"
    run.offer("rollout_steps", steps, reason)
    if scene.is_sparse:
        floor = 10.0 ** (round(math.log10(scene.survey.reward_size)) - 1)
        run.offer("advantage_floor", floor, "a tenth of a reward: less is the critic's error")
        run.offer("test_greedy", False, "its likeliest actions alone can go round in circles")
    if not (steps := run.value("rollout_steps")):  # the user counts in whole episodes
        return
    run.offer("lr", 1e-3, "rollouts are short")
    run.offer("fragment_steps", FRAGMENT, "so that a minibatch mixes several")
    if is_reused:
        count = max(round(steps / minibatch), 1)
        run.offer("n_minibatches", count, f"each has about {steps * agents // count:,} agent steps")
        run.offer("epochs", 3, "with minibatches, fewer passes do")
    if is_clipped and scene.is_sparse:
        run.offer("td_lambda", 0.8, "a distant rare reward is mostly luck")
        run.offer("entropy_coef", 0.003, "more would undo the policy where nothing is earned")
        # Holding biases the gradient, so it is longer only with next to nothing to learn from.
        hold = 4 if scene.is_barren else 2
        run.offer("exploration_hold", hold, "rewards are rare, and dithering goes nowhere")


def _two_digits(number: float) -> float:
    """Rounded down."""
    return float(Context(prec=2, rounding=ROUND_DOWN).create_decimal(repr(number)))
