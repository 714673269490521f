"""Which settings tell runs apart, and the names that say so."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, TypeVar

from marl.config.upgrade import of_changed_parts, without_idle_keys
from marl.results.runs import Run

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Settings = Mapping[str, Any]

# Keys that change neither what is learned nor what is measured. Any key not here keeps runs apart.
BOOKKEEPING = (
    *("seed", "env_args.seed", "repeat_id", "name", "hypergroup"),
    *("checkpoint_path", "load_step", "evaluate", "local_results_path"),
    *("save_model", "save_model_interval", "save_buffer", "keep_checkpoints"),
    *("save_replay", "render"),
    *("test_interval", "log_interval", "runner_log_interval", "learner_log_interval"),
    *("test_share", "test_give_up", "test_at_start", "scene_defaults", "longest_episode"),
    *("use_tensorboard", "use_wandb", "wandb_*", "use_cuda", "buffer_cpu_only", "n_threads"),
    *("env_args.port", "env_args.timeout", "env_args.replay_dir", "env_args.replay_prefix"),
    "env_args.key",  # it is the task's name
)
# Returns can't be compared across these, so they split a task, and not an algorithm.
_OF_THE_TASK = ("env_args.", "env_parameters.", "reward_scalarisation")
_ENV_CODE = "code.env"  # so does this, but a run that did not record it may have had the same


def significant(run: Run, ignore: Sequence[str] = ()) -> dict[str, Any]:
    """Its settings, less the bookkeeping, the ``ignore`` patterns and what is not set."""
    patterns = (*BOOKKEEPING, *ignore)
    settings = {"library": run.library} | without_idle_keys(run.settings)
    if run.library == "marl":  # or a run at the old values would go by the plain name
        settings |= of_changed_parts(run.settings)
    return {k: v for k, v in settings.items() if v is not None and not _matches(k, patterns)}


@cache
def _matches(key: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns)


def differing(all_settings: Sequence[Settings]) -> list[str]:
    """The keys whose value is not the same in all; a key that some lack is one of them."""
    first, keys = all_settings[0] if all_settings else {}, set()
    for settings in all_settings[1:]:
        if settings != first:
            keys |= settings.keys() ^ first.keys()
            keys |= {key for key, value in settings.items() if first.get(key, value) != value}
    return sorted(keys)


def variant_keys(settings: Settings) -> list[str]:
    """The keys that say that it ran the user's code. They are shown even if no rival differs."""
    own = [key for key in settings if key.startswith("code.") and key != _ENV_CODE]
    keys = [name for key in own for name in (key.removeprefix("code."), key) if name in settings]
    return keys + ["before_resume"] * ("code." in str(settings.get("before_resume")))


def task_keys(same_task: Sequence[Settings]) -> list[str]:
    """The keys by which runs on one task played different versions of it."""
    prefixes = (*_OF_THE_TASK, _ENV_CODE)
    given = (item for one in same_task for item in one.items() if item[0].startswith(prefixes))
    values = group_by(given, lambda item: item[0])
    keys = {key for key, items in values.items() if any(item != items[0] for item in items)}
    # To lack a key says something only beside a run of the same program.
    for alike in group_by(same_task, lambda one: f"{one.get('library')} {one.get('env')}").values():
        keys |= {key for key in differing(alike) if key.startswith(_OF_THE_TASK)}
    return sorted(keys)


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def text(value: Any) -> str:
    """A setting's value as one would type it. 200 and 200.0 are the same."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value)


def assignments(settings: Settings, keys: Iterable[str]) -> str:
    return " ".join(f"{key}={text(settings[key])}" for key in keys if key in settings)
