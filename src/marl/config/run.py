"""The keys of a run as a whole. Their defaults are in ``config/default.yaml``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from marl.core.backend import BackendName, Precision
from marl.core.catalog import CONTROLLERS, ENVIRONMENTS, FEEDS, LEARNERS, RUNNERS
from marl.core.curriculum import parse_parameters
from marl.core.errors import SettingError
from marl.core.schedules import Shape
from marl.core.settings import Part, group, part, setting


@dataclass(frozen=True, kw_only=True)
class EnvChoice:
    env: Part[Any] = part(ENVIRONMENTS, None, "The environment. Its keys are `env_args.*`.")

    @property
    def task(self) -> str:
        """What is played: it names folders, and selects tuned settings."""
        own_name = getattr(self.env.settings, "task", lambda: None)()
        return str(own_name or self.env.name.rpartition(":")[2])


@dataclass(frozen=True, kw_only=True)
class ControllerChoice:
    mac: Part[Any] = part(CONTROLLERS, None, "The controller, which turns observations to actions.")


@dataclass(frozen=True, kw_only=True)
class LearnerChoice:
    learner: Part[Any] = part(LEARNERS, None, "The loss and its update.")


@dataclass(frozen=True, kw_only=True)
class CheckpointChoice:
    checkpoint_path: Path | None = setting(
        doc="A run's model folder, or one step in it, to resume or evaluate."
    )
    load_step: int | Literal["best"] = setting(
        doc="Load the step nearest to this; 0 is the latest, `best` the best test return.",
        at_least=0,
    )


@dataclass(frozen=True)
class SelfPlaySettings:
    """As in ML-Agents, the intervals count agent steps."""

    save_steps: int = setting(20_000, "A behaviour's agent steps between snapshots.", at_least=1)
    team_change: int | None = setting(
        None, "Agent steps that a side learns in its turn; by default 5 x `save_steps`.", at_least=1
    )
    swap_steps: int = setting(2000, "An opponent's agent steps between draws of it.", at_least=1)
    pool_size: int = setting(10, "Latest snapshots to draw from.", at_least=1, at_most=1000)
    play_against_latest_model_ratio: float = setting(
        0.5, "The chance that the present policy is drawn instead.", at_least=0, at_most=1
    )
    initial_elo: float = setting(1200.0, "The rating to start from.")

    @property
    def turn_steps(self) -> int:
        return self.team_change or 5 * self.save_steps


@dataclass(frozen=True, kw_only=True)
class RunSettings(CheckpointChoice, LearnerChoice, ControllerChoice, EnvChoice):
    runner: Part[Any] = part(RUNNERS, None, "Where episodes are collected.")
    feed: Part[Any] | None = part(
        FEEDS, None, "What is kept, and when to update; by default, as the learner needs."
    )

    name: str = setting(doc="The algorithm's name in results; by default, that of its file.")
    label: str = setting(doc="Free text, to tell runs apart.")
    seed: int = setting(
        doc="The source of all randomness; drawn if not set.", at_least=0, below=2**32
    )
    t_max: int = setting(doc="Train until this many environment steps.", at_least=0)
    env_parameters: dict[str, Any] = setting(
        {}, "Named numbers for the environment: constants, schedules or lessons."
    )

    anneal_time: int | None = setting(
        None,
        "Steps in which `lr`, `entropy_coef` and `eps_clip` reach their `*_finish`; by default, "
        "`t_max`.",
        at_least=0,
    )
    anneal_shape: Shape = setting("linear", "The curve along which they move.")

    scene_defaults: bool = setting(
        doc="Fit the keys that nothing sets to the environment. Tuned settings turn it off."
    )

    test_nepisode: int = setting(32, "Episodes in each test.", at_least=1, at_most=1_000_000)
    test_interval: int = setting(10_000, "Steps between tests.", at_least=1)
    test_share: float | None = setting(
        None, "Put a test off until the last is this share of the steps since.", above=0, at_most=1
    )
    test_give_up: float | None = setting(
        None,
        "Give a test up once it has taken this many steps for each one trained since the last. "
        "The final test, and one at the start, are played out.",
        above=0,
    )
    test_at_start: bool = setting(True, "Test before the first update too.")
    log_interval: int = setting(doc="Steps between printed statistics.", at_least=1)
    runner_log_interval: int | None = setting(
        doc="Steps between logged training returns; by default, `log_interval`.", at_least=1
    )
    learner_log_interval: int | None = setting(
        doc="Steps between logged losses; by default, `log_interval`.", at_least=1
    )
    use_tensorboard: bool = setting(doc="Write curves for TensorBoard.")
    use_wandb: bool = setting(doc="Log statistics to Weights & Biases.")
    wandb_team: str | None = setting(doc="The W&B team; by default, your account's.")
    wandb_project: str | None = setting(doc="The W&B project; by default, `marl`.")
    wandb_mode: Literal["offline", "online"] = setting(
        doc="`offline` writes only to disk, for a later `wandb sync`."
    )
    wandb_save_model: bool = setting(
        doc="When the run ends, give W&B its latest and best checkpoints."
    )
    local_results_path: Path = setting(doc="The folder for Sacred runs, curves and models.")

    render: bool = setting(doc="Show the running copies in a window.")
    save_replay: bool = setting(
        doc="Record test episodes. With checkpoint_path it only evaluates, unless evaluate=False."
    )

    save_model: bool = setting(doc="Write checkpoints.")
    save_model_interval: int = setting(doc="Steps between checkpoints.", at_least=1)
    save_buffer: bool = setting(doc="Put the buffer and open episodes in the latest checkpoint.")
    keep_checkpoints: int | None = setting(
        doc="Keep only this many of the latest checkpoints, and the best.", at_least=1
    )
    evaluate: bool = setting(doc="Only test the checkpoint; don't train.")
    init_from: Path | None = setting(
        doc="Start a new run from this checkpoint's weights, and nothing else of it."
    )
    critic_from: Path | None = setting(doc="Start a new run with this checkpoint's critic.")

    backend: BackendName = setting(
        doc="`auto` lets kernels stand in for code that is as shipped; `torch` runs none; "
        "`compile` has `torch.compile` record the losses, for a GPU."
    )
    precision: Precision = setting(doc="Of the products in the losses, with `backend=compile`.")
    use_cuda: bool | Literal["auto"] = setting(
        doc="Train on a GPU, if there is one. `auto` times an update on each, and takes the faster."
    )
    n_threads: int = setting(
        doc="CPU threads for torch. At 1, which suits small networks, updates use the spare cores.",
        at_least=1,
        at_most=1024,
    )

    policy_per_behaviour: bool = setting(
        False, "Train every behaviour of the game, each with a policy of its own."
    )
    behaviours: dict[str, Any] = setting(
        {}, "Keys for one behaviour, by its name; also `config` and `frozen`. It implies the above."
    )
    self_play: bool = setting(
        False, "The same, with the sides learning in turns against snapshots."
    )
    self_playing: SelfPlaySettings = group(SelfPlaySettings)
    test_opponent: Path | None = setting(
        None, "In those runs, a checkpoint for the other side of tests. By default it is random."
    )

    @property
    def has_several_policies(self) -> bool:
        return self.self_play or self.policy_per_behaviour or bool(self.behaviours)

    def _check_several_policies(self) -> None:
        if not self.has_several_policies:
            if self.test_opponent:
                raise SettingError("test_opponent", "it needs self_play or policy_per_behaviour.")
            return
        problem = "a run with a policy for each behaviour can't"
        if self.runner.name != "episode":
            raise SettingError("runner", f"{problem} use any but runner=episode.")
        for key in ("max_restarts", "recycle_after"):
            if getattr(self.runner.settings.supervision, key):
                raise SettingError(key, f"{problem} restart its game. Resume it instead.")
        if self.use_cuda == "auto":
            raise SettingError("use_cuda", f"{problem} choose by itself. Say True or False.")
        for key in ("render", "save_replay"):
            if getattr(self, key):
                raise SettingError(key, f"{problem} be shown. Use `marl watch` on a checkpoint.")

    def __post_init__(self) -> None:
        self._check_several_policies()
        if self.evaluate and not self.checkpoint_path:
            raise SettingError("evaluate", "there is nothing to evaluate without checkpoint_path.")
        if self.load_step and not (self.checkpoint_path or self.init_from or self.critic_from):
            raise SettingError("load_step", "it needs checkpoint_path, init_from or critic_from.")
        for key in ("init_from", "critic_from"):
            if getattr(self, key) and self.checkpoint_path:
                raise SettingError(key, "checkpoint_path loads weights too; give only one.")
        if self.precision != "float32" and self.backend != "compile":
            raise SettingError("precision", "it needs backend=compile.", also=["backend"])
        if getattr(self.runner.settings, "act_on_gpu", False) and self.backend != "compile":
            raise SettingError("act_on_gpu", "it needs backend=compile.", also=["backend"])
        if getattr(self.runner.settings, "env_on_gpu", False):
            if not self.runner.settings.act_on_gpu:
                problem = "env_on_gpu needs act_on_gpu=True."
                raise SettingError("env_on_gpu", problem, also=["act_on_gpu"])
            if self.use_cuda == "auto":
                problem = "env_on_gpu must know the device at the start, so use_cuda can't be auto."
                raise SettingError("env_on_gpu", problem, also=["use_cuda"])
        parse_parameters(self.env_parameters)
        if not hasattr(self.learner.factory, "check_pairing"):
            raise SettingError("learner", "it must be a subclass of marl.Learner.")
        # A learner knows which controllers and runners it can work with.
        self.learner.factory.check_pairing(self)
