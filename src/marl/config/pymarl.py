"""The keys of PyMARL, EPyMARL, PyMARL2, RODE and other forks, in our terms.

Their spellings are taken on the command line, and in files once one of theirs is in use. Only an
algorithm file of theirs brings their defaults, optimiser and rate of updates.
"""

from contextlib import suppress
from math import ceil, prod
from pathlib import Path
from typing import Any

from marl.config.plain_modules import is_plain_module, names_used_by
from marl.config.pymarl_envs import ENV_MARKS, is_foreign, translate_environment
from marl.config.pymarl_forks import require_components, translate_fork
from marl.config.reader import ENV_PREFIX, component_keys, flat_keys_of, no_effect
from marl.config.run import RunSettings
from marl.config.sources import Entry, Layer, from_file, from_values, merge
from marl.config.translation import IMPLIED, Translation
from marl.core.catalog import AGENTS, MIXERS
from marl.core.errors import ConfigError

ALGORITHM_MARK = "agent_output_type"  # their controllers can't run without it
_FLAGS = {"--config": "config", "--env-config": "env"}

_RENAMED_KEYS = {
    "rnn_hidden_dim": "hidden_dim",
    "use_per": "prioritised_replay",
    "per_alpha": "priority_alpha",
    "per_beta": "priority_beta",
}
_RENAMED_VALUES = {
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

# Updates for each round, in the forks of Weighted QMIX and QPLEX.
_REPEATS = ("training_iters", "num_circle")

_WITHOUT_EFFECT = (
    *("repeat_id", "hypergroup", "run", "verbose", "add_value_last_step", "mask_before_softmax"),
    *("critic_q_fn", "critic_baseline_fn", "critic_train_mode", "critic_train_reps"),
    *("qtran_arch", "network_size", "use_orthogonal", "gain"),
    *("action_encoder", "role", "role_selector", "bi_opt", "role_epsilon_finish"),
    *("burn_in_period", "demo_interval"),
)
# Switched on, these ask for another algorithm than the one that would run.
_ONLY_WHEN_OFF = {
    "use_layer_norm": "add layer_norm=True, which has more of them, or give agent=module:Class.",
    "q_lambda": "there are TD(λ) targets here, but no Q(λ).",
    "return_priority": "priorities follow the TD error here.",
    "recurrent_critic": "leave it out. Critics of values have critic_use_rnn.",
    "gated": "give your mixer's class instead, as mixer=module:Class.",
    "coma_mean_q": "each agent has a target of its own here.",
    "is_batch_rl": "there is no training from a saved buffer alone.",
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
    return layer if ALGORITHM_MARK in layer else from_file(path, by_user)


def defaults_under(algorithm: Layer, path: Path | None = None) -> Layer:
    """What an algorithm file of theirs leaves unsaid; nothing for one of ours.

    That includes the ``default.yaml`` in the folder above ``path``, which people edit, except for
    its keys on logging and saving.
    """
    if ALGORITHM_MARK not in algorithm:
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
    if learner in ("max_q_learner", "dmaq_qatten_learner") and "td_lambda" in algorithm:
        values["optimizer"] = "adam"  # only PyMARL2's versions read that key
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


def translate(
    entries: Layer, defaults: Layer | None = None, known_as: str = ""
) -> tuple[Layer, list[str]]:
    """Merged ``entries`` in our keys, and notices. ``defaults`` are those of theirs among them.

    ``known_as`` is what the user's file or command called the environment.
    """
    their_env = is_foreign(known_as) or any(mark in entries for mark in ENV_MARKS)
    translation = _AlgorithmTranslation(dict(entries), ALGORITHM_MARK in entries, their_env)
    translation.read_by_classes = translation.names_used_by_classes()
    translate_environment(translation, known_as)
    translation.algorithm()
    translation.drop_unknown(defaults or {})
    return translation.entries, translation.notices


class _AlgorithmTranslation(Translation):
    def algorithm(self) -> None:
        learner = self.text("learner")  # by their name, which tells more than ours
        self._sharing()
        translate_fork(self)
        for key, renamed in _RENAMED_VALUES.items():
            if self.is_theirs(key) and self.text(key) in renamed:
                self.set_value(key, renamed[self.text(key)])
        for theirs, ours in _RENAMED_KEYS.items():
            if self.is_theirs(theirs) and not {theirs, ours} <= self.read_by_classes:
                self.rename(theirs, ours)
        require_components(self)
        # Their files and our records set these for Adam too.
        for name in ("optim_eps", "optim_alpha"):
            is_own = self.user_set(name) and not self.their_algorithm
            is_idle = self.text("optimizer").lower() != "rmsprop"
            if is_own and is_idle and ".json, line " not in self.entries[name].origin:
                self.notices.append(
                    f"{name} is RMSprop's. For others, set optimizer_args.eps, say."
                )
        self.ignore(*_WITHOUT_EFFECT)
        self.require({name: (False, reason) for name, reason in _ONLY_WHEN_OFF.items()})
        if learner in _ON_POLICY:
            if self.their_algorithm or learner != self.text("learner"):
                self._on_policy(learner)
        elif self.their_algorithm:
            self._off_policy(learner)
        if self.is_theirs("target_update_interval"):
            self._target_interval(learner)
        if self.their_algorithm:
            del self.entries[ALGORITHM_MARK]  # the learner says as much
            has_critic = self.text("learner") in ("actor_critic_learner", "maddpg_learner")
            if has_critic and "critic_hidden_dim" not in self.entries:
                self.imply(critic_hidden_dim=self.count("hidden_dim", 64))

    def drop_unknown(self, defaults: Layer) -> None:
        """A fork's ``default.yaml`` has keys for all its algorithms, and none is a typo.

        The ``config.json`` of a run holds them too.
        """
        of_the_run = {key.name for key in flat_keys_of(RunSettings)}
        for name, entry in list(self.entries.items()):
            is_recorded = self.their_algorithm and ".json, line " in entry.origin
            if not (is_recorded or defaults.get(name) is entry) or name in self.read_by_classes:
                continue
            is_nested = name.startswith((ENV_PREFIX[:-1], "env_parameters"))
            if not is_nested and name not in of_the_run and name not in component_keys():
                self.notices.append(no_effect(name, self.entries.pop(name)))

    def _sharing(self) -> None:
        apart = [
            key
            for key in ("mac", "agent", "critic_type")
            if self.is_theirs(key)
            and self.text(key) in _RENAMED_VALUES[key]
            and self.text(key).endswith(("_ns", "non_shared_mac"))
        ]
        if not apart:
            return
        self.imply(share_parameters=False)
        both_apart = "critic_type" in apart and len(apart) > 1
        if "critic_type" in self.entries and not both_apart:
            self.notices.append("share_parameters=False holds for both the agents and the critic.")

    def _on_policy(self, learner: str) -> None:
        if self.text("mac") == "basic_mac":
            self.entries["mac"] = Entry("stochastic_mac", IMPLIED, by_user=False)
        if self.text("action_selector") in ("soft_policies", "multinomial"):
            del self.entries["action_selector"]  # drawing from the policy is that controller's job
        if self.text("q_nstep") == "0":  # their way to ask for λ-returns
            del self.entries["q_nstep"]
        self.imply(standardise_advantages=False)
        if learner == "ppo_learner":
            self.imply(epochs=4, eps_clip=0.2)
        else:
            self.imply(epochs=1, eps_clip=None)
        if learner == "coma_learner":
            self.imply(critic_type="coma_critic")
        if self.their_algorithm and "rollout_steps" not in self.entries:
            self._announce(f"one update per {self.count('batch_size', 32)} episodes")

    def _off_policy(self, learner: str) -> None:
        if learner == "qtran_learner" and "mixing_embed_dim" in self.entries:
            self.rename("mixing_embed_dim", "joint_embed_dim")
        if "epsilon_anneal_time_exp" in self.entries:  # RODE's schedule once the roles are formed
            if "epsilon_anneal_time" in self.entries:
                self.ignore("epsilon_anneal_time")
            self.rename("epsilon_anneal_time_exp", "epsilon_anneal_time")
        if self.user_set("updates_per_episode") or self.user_set("updates_per_step"):
            self.ignore(*_REPEATS)
            return
        if (rate := self.entries.get("updates_per_step")) and rate.origin == IMPLIED:  # FACMAC's
            self._announce(f"updates_per_step={rate.value:g}")
            return
        # Their loop updates for each round of its runner.
        in_round = 1 if self.text("runner") == "episode" else self.count("batch_size_run", 1)
        repeats = prod(self.count(name, 1) for name in _REPEATS)
        self.discard(*_REPEATS)
        self.imply(updates_per_episode=repeats / in_round)
        updates = f"{repeats} updates" if repeats > 1 else "one update"
        self._announce(f"{updates} per {f'{in_round} episodes' if in_round > 1 else 'episode'}")

    def _target_interval(self, learner: str) -> None:
        """Theirs counts episodes, and ours updates."""
        theirs = "target_update_interval"
        if learner in _ON_POLICY:
            self.ignore(theirs)
            return
        updates = self.count(theirs, 200) * self.value("updates_per_episode", float, 1.0)
        self.set_value(theirs, max(ceil(min(updates, 1e18) - 1e-9), 1))
        self.rename(theirs, "target_update_interval_or_tau")

    def _announce(self, rate: str) -> None:
        self.notices.insert(0, f"Read as a PyMARL file: {self.text('optimizer')}, {rate}.")

    def names_used_by_classes(self) -> set[str]:
        names: set[str] = set()
        for key, registry in (("agent", AGENTS), ("mixer", MIXERS), ("role_mixer", MIXERS)):
            with suppress(ConfigError):  # the reader reports it, and says where it was set
                if ":" in self.text(key) and is_plain_module(c := registry.load(self.text(key))):
                    names |= names_used_by(c)
        return names
