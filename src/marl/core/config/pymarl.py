"""The keys of PyMARL, EPyMARL, PyMARL2 and RODE, in our terms.

Their spellings are taken on the command line, and in files once one of theirs is in use. Only an
algorithm file of theirs brings their defaults, optimiser and rate of updates.
"""

from contextlib import suppress
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import Any

from marl.core.catalog import AGENTS, ENVIRONMENTS, LEARNERS, MIXERS
from marl.core.config.coerce import coerce, is_nothing
from marl.core.config.plain_modules import is_plain_module, names_used_by
from marl.core.config.reader import ENV_PREFIX, Reader, component_keys, flat_keys_of, no_effect
from marl.core.config.run import RunSettings
from marl.core.config.sources import COMMAND_LINE, Entry, Layer, from_file, from_values, merge
from marl.core.errors import ConfigError
from marl.core.settings import settings_class

# Their controllers can't run without the first key, nor their environments without the others.
_ALGORITHM_MARK = "agent_output_type"
_ENV_MARKS = ("env_args.pretrained_wrapper", "env_args.continuing_episode", "env_args.use_cpp_rvo2")
_FLAGS = {"--config": "config", "--env-config": "env"}
_IMPLIED = "by the translation of PyMARL's keys"

_RENAMED_KEYS = {
    "rnn_hidden_dim": "hidden_dim",
    "use_per": "prioritised_replay",
    "per_alpha": "priority_alpha",
    "per_beta": "priority_beta",
}
_RENAMED_VALUES = {
    "env": {"sc2wrapped": "sc2v2"},
    "mac": {"n_mac": "basic_mac", "non_shared_mac": "basic_mac"},
    "agent": {"n_rnn": "rnn", "rnn_ns": "rnn", "rode": "rnn"},
    "action_selector": {"soft_epsilon_greedy": "epsilon_greedy"},
    "mixer": {"qtran_base": "vdn"},  # the joint networks belong to our learner
    "critic_type": {f"{n}_critic_ns": f"{n}_critic" for n in ("ac", "coma", "cv", "maddpg")},
    "learner": {
        "nq_learner": "q_learner",
        "coma_learner": "actor_critic_learner",
        "ppo_learner": "actor_critic_learner",
    },
}
_ON_POLICY = ("actor_critic_learner", "coma_learner", "ppo_learner")

_WITHOUT_EFFECT = {
    *("repeat_id", "hypergroup", "run", "verbose", "add_value_last_step", "mask_before_softmax"),
    *("critic_q_fn", "critic_baseline_fn", "critic_train_mode", "critic_train_reps"),
    *("qtran_arch", "network_size", "use_orthogonal", "gain"),
    *("action_encoder", "role", "role_selector", "bi_opt", "role_epsilon_finish"),
    *("env_args.continuing_episode", "env_args.seed"),
}
# Switched on, these ask for another algorithm or task than the one that would run.
_ONLY_WHEN_OFF = {
    "use_layer_norm": "give your agent's class instead, as agent=module:Class.",
    "q_lambda": "there are TD(λ) targets here, but no Q(λ).",
    "return_priority": "priorities follow the TD error here.",
    "env_args.pretrained_wrapper": "register the wrapped task with Gymnasium, and give its id.",
}


def split_flags(argv: list[str]) -> tuple[list[str], list[str]]:
    """The words without ``--config`` and ``--env-config``, and those two as assignments."""
    others, assignments, words = [], [], iter(argv)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag not in _FLAGS:
            others.append(word)
        elif (value := value if equals else next(words, "")) and value != "with":
            assignments.append(f"{_FLAGS[flag]}={value}")
        else:
            raise ConfigError(f"{flag} needs a preset or a file, as in {flag}=NAME.")
    return others, assignments


def read_file(path: Path, by_user: bool) -> Layer:
    """Any preset's file. Some of theirs state a line twice, which ours may not."""
    layer = from_file(path, by_user, allow_repeats=True)
    return layer if _ALGORITHM_MARK in layer else from_file(path, by_user)


def defaults_under(algorithm: Layer, path: Path | None = None) -> Layer:
    """What an algorithm file of theirs leaves unsaid; nothing for one of ours.

    That includes the ``default.yaml`` in the folder above ``path``, which people edit, except for
    its keys on logging and saving.
    """
    if _ALGORITHM_MARK not in algorithm:
        return {}
    learner = str(algorithm["learner"].value) if "learner" in algorithm else ""
    is_epymarl = "target_update_interval_or_tau" in algorithm
    values: dict[str, Any] = {
        "batch_size_run": 1,
        "batch_size": 32,
        "buffer_size": 32,
        "optimizer": "adam" if is_epymarl and learner != "qtran_learner" else "rmsprop",
        "hypernet_layers": 2 if learner == "nq_learner" else 1,
    }
    if not is_epymarl:
        values["critic_lr"] = 5e-4
        if learner == "coma_learner":  # its critic takes a step for each step of the episodes
            values |= {"entropy_coef": 0, "critic_hidden_dim": 128, "critic_epochs": 4}
    defaults = from_values(values, "by PyMARL's defaults", by_user=False)

    beside = path and path.resolve().parent.parent / "default.yaml"
    if not beside or not beside.is_file() or "repeat_id" not in (own := read_file(beside, False)):
        return defaults
    of_the_run = {key.name for key in flat_keys_of(RunSettings)} - {"runner", "mac"}
    return merge(defaults, {key: entry for key, entry in own.items() if key not in of_the_run})


def translate(entries: Layer, defaults: Layer | None = None) -> tuple[Layer, list[str]]:
    """Merged ``entries`` in our keys, and notices. ``defaults`` are those of theirs among them."""
    translation = _Translation(entries)
    translation.environment()
    translation.drop_keys_without_effect()
    translation.algorithm()
    translation.drop_unknown(defaults or {})
    return translation.entries, translation.notices


class _Translation:
    def __init__(self, entries: Layer) -> None:
        self.entries = dict(entries)
        self.notices: list[str] = []
        self.their_algorithm = _ALGORITHM_MARK in entries
        self.their_env = any(mark in entries for mark in _ENV_MARKS)
        self.read_by_classes = self._names_used_by_classes()

    def environment(self) -> None:
        """Their environments pass every argument to the constructor, as our ``kwargs`` do."""
        if self.their_env:
            self._rename_value("env")
        takes_smac_keys = self._text("env") in ("sc2", "sc2v2")
        if self._is_theirs(key := "env_args.state_last_action"):  # in an algorithm file of theirs
            if takes_smac_keys:
                self._rename(key, "env_args.kwargs.state_last_action")
            else:
                self._ignore(key)
        if not self.their_env or self._text("env") not in ENVIRONMENTS.names():
            return
        own = list(flat_keys_of(settings_class(ENVIRONMENTS.load(self._text("env"))), ENV_PREFIX))
        if not any(key.name == "env_args.kwargs" for key in own):
            return
        for name, entry in list(self.entries.items()):
            if not name.startswith(ENV_PREFIX) or name in {*_WITHOUT_EFFECT, *_ONLY_WHEN_OFF}:
                continue
            if not any(key.matches(name) for key in own):
                self._rename(name, name.replace(ENV_PREFIX, "env_args.kwargs.", 1))
            elif name in ("env_args.key", "env_args.map_name") and is_nothing(entry.value):
                del self.entries[name]

    def drop_keys_without_effect(self) -> None:
        for name in [key for key in self.entries if key not in self.read_by_classes]:
            if name in _WITHOUT_EFFECT and self._is_theirs(name):
                self._ignore(name)
            elif name in _ONLY_WHEN_OFF and self._is_theirs(name):
                with suppress(ValueError):
                    if not coerce(self.entries[name].value, bool | None):
                        del self.entries[name]
                        continue
                raise Reader(self.entries).located(name, _ONLY_WHEN_OFF[name])

    def algorithm(self) -> None:
        learner = self._text("learner")  # by their name, which tells more than ours
        self._sharing()
        for key in _RENAMED_VALUES:
            if self._is_theirs(key):
                self._rename_value(key)
        for theirs, ours in _RENAMED_KEYS.items():
            if self._is_theirs(theirs) and not {theirs, ours} <= self.read_by_classes:
                self._rename(theirs, ours)
        if self.their_algorithm:
            self._require_learner()
        if learner in _ON_POLICY:
            if self.their_algorithm or learner != self._text("learner"):
                self._on_policy(learner)
        elif self.their_algorithm:
            self._off_policy(learner)
        if self._is_theirs("target_update_interval"):
            self._target_interval(learner)
        if self.their_algorithm:
            del self.entries[_ALGORITHM_MARK]  # the learner says as much
            if learner in (*_ON_POLICY, "maddpg_learner") and (
                "critic_hidden_dim" not in self.entries
            ):
                self._imply(critic_hidden_dim=self._count("hidden_dim", 64))

    def drop_unknown(self, defaults: Layer) -> None:
        """A fork's ``default.yaml`` has keys for all its algorithms, and none is a typo."""
        for name, entry in defaults.items():
            is_left = self.entries.get(name) is entry and name not in self.read_by_classes
            if is_left and name not in (*component_keys(), "runner", "mac"):
                self.notices.append(no_effect(name, self.entries.pop(name)))

    def _require_learner(self) -> None:
        """An algorithm that we lack explains more than the keys that come with it."""
        try:
            LEARNERS.load(self._text("learner"))
        except ConfigError as error:
            raise Reader(self.entries).located("learner", str(error)) from error

    def _sharing(self) -> None:
        apart = [
            key
            for key in ("mac", "agent", "critic_type")
            if self._is_theirs(key)
            and self._text(key) in _RENAMED_VALUES[key]
            and self._text(key).endswith(("_ns", "non_shared_mac"))
        ]
        if not apart:
            return
        self._imply(share_parameters=False)
        if "critic_type" in self.entries and (
            "critic_type" not in apart or apart == ["critic_type"]
        ):
            self.notices.append("share_parameters=False holds for both the agents and the critic.")

    def _on_policy(self, learner: str) -> None:
        if self._text("mac") == "basic_mac":
            self.entries["mac"] = Entry("stochastic_mac", _IMPLIED, by_user=False)
        if self._text("action_selector") in ("soft_policies", "multinomial"):
            del self.entries["action_selector"]  # drawing from the policy is that controller's job
        if self._text("q_nstep") == "0":  # their way to ask for λ-returns
            del self.entries["q_nstep"]
        self._imply(standardise_advantages=False)
        if learner == "ppo_learner":
            self._imply(epochs=4, eps_clip=0.2)
        else:
            self._imply(epochs=1, eps_clip=None)
        if learner == "coma_learner":
            self._imply(critic_type="coma_critic")
        if self.their_algorithm and "rollout_steps" not in self.entries:
            self._announce(f"one update per {self._count('batch_size', 32)} episodes")

    def _off_policy(self, learner: str) -> None:
        if learner == "qtran_learner" and "mixing_embed_dim" in self.entries:
            self._rename("mixing_embed_dim", "joint_embed_dim")
        if "epsilon_anneal_time_exp" in self.entries:  # RODE's schedule once the roles are formed
            if "epsilon_anneal_time" in self.entries:
                self._ignore("epsilon_anneal_time")
            self._rename("epsilon_anneal_time_exp", "epsilon_anneal_time")
        if self._user_set("updates_per_episode") or self._user_set("updates_per_step"):
            return
        # Their loop updates once for each round of its runner.
        in_round = 1 if self._text("runner") == "episode" else self._count("batch_size_run", 1)
        self._imply(updates_per_episode=1 / in_round)
        self._announce(f"one update per {f'{in_round} episodes' if in_round > 1 else 'episode'}")

    def _target_interval(self, learner: str) -> None:
        """Theirs counts episodes, and ours updates."""
        theirs = "target_update_interval"
        if learner in _ON_POLICY:
            self._ignore(theirs)
            return
        updates = self._count(theirs, 200) * self._value("updates_per_episode", float, 1.0)
        self.entries[theirs] = replace(self.entries[theirs], value=max(ceil(updates - 1e-9), 1))
        self._rename(theirs, "target_update_interval_or_tau")

    def _announce(self, rate: str) -> None:
        self.notices.insert(0, f"Read as a PyMARL file: {self._text('optimizer')}, {rate}.")

    def _names_used_by_classes(self) -> set[str]:
        names: set[str] = set()
        for key, registry in (("agent", AGENTS), ("mixer", MIXERS), ("role_mixer", MIXERS)):
            with suppress(ConfigError):  # the reader reports it, and says where it was set
                if ":" in self._text(key) and is_plain_module(c := registry.load(self._text(key))):
                    names |= names_used_by(c)
        return names

    def _is_theirs(self, name: str) -> bool:
        if name not in self.entries:
            return False
        by_file = self.their_algorithm or (self.their_env and name.startswith(ENV_PREFIX))
        return by_file or self.entries[name].origin == COMMAND_LINE

    def _user_set(self, name: str) -> bool:
        return name in self.entries and self.entries[name].by_user

    def _text(self, name: str) -> str:
        return str(self.entries[name].value) if name in self.entries else ""

    def _value(self, name: str, kind: type, default: Any) -> Any:
        try:
            return coerce(self.entries[name].value, kind) if name in self.entries else default
        except ValueError as error:
            raise Reader(self.entries).located(name, str(error)) from error

    def _count(self, name: str, default: int) -> int:
        if (count := self._value(name, int, default)) < 1:
            raise Reader(self.entries).located(name, f"must be at least 1, not {count}.")
        return count

    def _imply(self, **values: Any) -> None:
        """Sets what their code does without being asked, unless the user says otherwise."""
        for name, value in values.items():
            if not self._user_set(name):
                self.entries[name] = Entry(value, _IMPLIED, by_user=False)

    def _ignore(self, name: str) -> None:
        if (entry := self.entries.pop(name)).by_user:
            self.notices.append(no_effect(name, entry))

    def _rename(self, theirs: str, ours: str) -> None:
        """Where both spellings are set, the later wins."""
        self.entries = merge(*({ours if k == theirs else k: e} for k, e in self.entries.items()))

    def _rename_value(self, name: str) -> None:
        if ours := _RENAMED_VALUES[name].get(self._text(name)):
            self.entries[name] = replace(self.entries[name], value=ours)
