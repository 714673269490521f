"""PyMARL hands every one of ``env_args`` to the constructor, as we do ``env_args.kwargs``."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from marl.config.coerce import is_nothing
from marl.config.constructors import accepts, asks_for, makes_env
from marl.config.reader import ENV_PREFIX, flat_keys_of, no_effect
from marl.config.sources import CHECKPOINT, COMMAND_LINE, merge
from marl.config.translation import Translation
from marl.core.catalog import ENVIRONMENTS
from marl.core.errors import ConfigError
from marl.core.registry import import_object
from marl.core.settings import settings_class

KWARGS = "env_args.kwargs"
# Their environments can't run without one of these.
ENV_MARKS = ("env_args.pretrained_wrapper", "env_args.continuing_episode", "env_args.use_cpp_rvo2")
RENAMED_ENVS = {"sc2wrapped": "sc2v2"}
OWN_CLASS_HINT = " For a class written for PyMARL, add env=pymarl env_args.key=module:Class."

_THEIR_NAMES = ("gymma", "pymarl", "sc2", "sc2v2", "smaclite")
_WRAPPER_KEYS = ("time_limit", "action_repeat", "frame_stack")
_FOR_SOME = ("state_last_action", "continuing_episode", "pretrained_wrapper")
_NO_WRAPPERS = "register the wrapped task with Gymnasium, and give its id."


def is_foreign(env: str) -> bool:
    """Whether it is a name from the registry of somebody's PyMARL."""
    if not env or ":" in env or env in (*ENVIRONMENTS.built_in, *RENAMED_ENVS):
        return False  # without the search for plug-ins, which is slow
    return env not in ENVIRONMENTS.names()


def translate_environment(keys: Translation, known_as: str) -> None:
    """``known_as`` is what the user's file or command called the environment."""
    if keys.their_env and keys.text("env") in RENAMED_ENVS:
        keys.set_value("env", RENAMED_ENVS[keys.text("env")])
    env = keys.text("env")
    if is_foreign(env):
        try:
            ENVIRONMENTS.load(env)
        except ConfigError as error:
            raise keys.refusal("env", f"{error}{OWN_CLASS_HINT}") from error
    if env == "pymarl" and (factory := _class_named(keys.text("env_args.key"))):
        _pass_to_class(keys, factory, from_their_file=known_as not in ("", "pymarl"))
    if ":" in env and (factory := _class_named(env)) and makes_env(factory):
        _pass_to_function(keys, factory)
    if env in ("sc2", "sc2v2"):
        _pass_on(keys, "env_args.state_last_action")
    keys.ignore("env_args.state_last_action", "env_args.continuing_episode", "env_args.seed")
    keys.require({"env_args.pretrained_wrapper": (False, _NO_WRAPPERS)})
    is_named = bool(env) and ":" not in env and env not in RENAMED_ENVS
    if is_named and (keys.their_env or {env, known_as} & {*_THEIR_NAMES}):
        _pass_on_the_rest(keys, env)


def _class_named(path: str) -> Callable[..., Any] | None:
    with suppress(ConfigError):  # the adapter reports it
        if callable(factory := import_object(path)):
            return factory
    return None


def _pass_to_class(keys: Translation, factory: Callable[..., Any], from_their_file: bool) -> None:
    """The keys that would otherwise be ours, or have no effect."""
    _pass_on(keys, *(ENV_PREFIX + name for name in _FOR_SOME if accepts(factory, name)))
    for name in _WRAPPER_KEYS if from_their_file else ():
        entry = keys.entries.get(ENV_PREFIX + name)
        if entry and entry.origin != CHECKPOINT:
            by_file = entry.origin != COMMAND_LINE
            if asks_for(factory, name) or (by_file and accepts(factory, name)):
                _pass_on(keys, ENV_PREFIX + name)


def _pass_to_function(keys: Translation, factory: Callable[..., Any]) -> None:
    """All of ``env_args`` but the adapter's own keys; and those too, if it names them."""
    own = (*_WRAPPER_KEYS, "image_layout", "single_agent")
    for name in _given_arguments(keys):
        argument = name.split(".")[1]
        if argument != "kwargs" and (argument not in own or asks_for(factory, argument)):
            _pass_on(keys, name)


def _pass_on_the_rest(keys: Translation, env: str) -> None:
    own = list(flat_keys_of(settings_class(ENVIRONMENTS.load(env)), ENV_PREFIX))
    if not any(key.name == KWARGS for key in own):
        return
    for name in ("env_args.key", "env_args.map_name") if keys.their_env else ():
        is_ours = any(key.name == name for key in own)
        if is_ours and name in keys.entries and is_nothing(keys.entries[name].value):
            del keys.entries[name]
    if seed := keys.entries.pop("env_args.seed", None):  # they overwrite it; each copy has its own
        keys.notices.append(no_effect("env_args.seed", seed))
    passed = [name for name in _given_arguments(keys) if not any(key.matches(name) for key in own)]
    # A constructor with **kwargs would swallow a misspelt key of ours.
    if typed := [name for name in passed if keys.entries[name].origin == COMMAND_LINE]:
        keys.notices.append(f"Passed to the environment's constructor: {', '.join(typed)}.")
    _pass_on(keys, *passed)


def _given_arguments(keys: Translation) -> list[str]:
    given = (name for name, entry in keys.entries.items() if entry.origin != CHECKPOINT)
    return [name for name in given if name.startswith(ENV_PREFIX)]


def _pass_on(keys: Translation, *names: str) -> None:
    moved = {name: f"{KWARGS}.{name.removeprefix(ENV_PREFIX)}" for name in names}
    keys.entries = merge(*({moved.get(name, name): e} for name, e in keys.entries.items()))
