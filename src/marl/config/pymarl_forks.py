"""The algorithms of PyMARL's forks: Weighted QMIX, QPLEX and FACMAC, and those that we lack."""

from marl.config.coerce import is_nothing
from marl.config.translation import Translation
from marl.core.catalog import AGENTS, CONTROLLERS, LEARNERS, MIXERS
from marl.core.errors import ConfigError

_FACMAC = ("facmac_learner", "facmac_learner_discrete", "maddpg_learner_discrete")
_ADVICE = {
    "max_q_learner": "Weighted QMIX is config=ow_qmix or config=cw_qmix.",
    "w_q_learner": "It weights QMIX's loss without a central Q*. With one, that is config=ow_qmix.",
    "dmaq_qatten_learner": "QPLEX is config=qplex.",
    "dmaq": "QPLEX is config=qplex.",
    "dmaq_qatten": "QPLEX is here without Qatten's weights: mixer=dmaq, or config=qplex.",
    "facmac_learner": "FACMAC is config=facmac.",
    "facmac_learner_discrete": "FACMAC is config=facmac, for discrete actions too.",
    "maddpg_learner_discrete": "MADDPG is config=maddpg, for discrete actions too.",
    "cq_learner": "COMIX and COVDN are not here. For continuous actions, try config=facmac.",
    "fmac_learner": "RIIT is not here.",
    "lica_learner": "LICA is not here.",
    "offpg_learner": "DOP is not here.",
    "policy_gradient_v2": "VMIX is not here.",
    "pac_learner": "Pareto actor-critic is config=pac.",
    "pac_dcg_learner": "PAC with a graph critic is not here. For small teams, try config=pac.",
    "qatten_learner": "Qatten is not here.",
    "sac": "Weighted QMIX's MASAC is not here. Another kind is config=masac.",
    "ddpg": "Weighted QMIX's MADDPG is not here. The usual kind is config=maddpg.",
}
_CENTRAL = "our central Q* has one value per action, a feed-forward mixer and the agents' network."
_ONLY_WEIGHTED = {
    "central_loss": (1.0, "both losses have weight 1 here."),
    "qmix_loss": (1.0, "both losses have weight 1 here."),
    "central_action_embed": (1, _CENTRAL),
    "central_mac": ("basic_central_mac", _CENTRAL),
    "central_agent": ("central_rnn", _CENTRAL),
    "central_mixer": ("ff", _CENTRAL),
}
_ONLY_QPLEX = {
    "is_minus_one": (True, "our QPLEX always weighs the advantages by λ - 1."),
    "weighted_head": (True, "our QPLEX always transforms the agents' values."),
}
_ONLY_FACMAC = {
    "skip_connections": (False, "our mixer has none."),
    "hyper_initialization_nonzeros": (0, "our mixer starts from torch's own weights."),
    "q_embed_dim": (1, "our critics give one value."),
    "exploration_mode": ("gaussian", "leave it out, and set noise, noise_start and noise_finish."),
}
_UNUSED_BY_FACMAC = (
    *("action_range", "discretize_actions", "epsilon_decay_mode", "agent_return_logits"),
    *("ou_sigma", "ou_noise_scale", "final_ou_noise_scale", "ou_stop_episode", "noise_clip"),
    *("optimizer_epsilon", "buffer_warmup", "q_nstep", "weight_decay_factor", "testing_on"),
)
_MAY_BE_BLANK = ("action_range", "epsilon_", "n_runners", "run_mode", "target_", "test_greedy")


def translate_fork(keys: Translation) -> None:
    learner = keys.text("learner")
    if not keys.is_theirs("learner"):
        return
    if learner == "max_q_learner":
        keys.set_value("learner", "weighted_q_learner")
        _weighted_qmix(keys)
    elif learner == "dmaq_qatten_learner" and keys.text("mixer").startswith(("dmaq", "qplex")):
        keys.set_value("learner", "q_learner")
        _qplex(keys)
    elif keys.their_algorithm and (
        learner in _FACMAC or (learner, keys.text("mac")) == ("maddpg_learner", "cqmix_mac")
    ):
        keys.set_value("learner", "maddpg_learner")
        _facmac(keys, learner)


def require_components(keys: Translation) -> None:
    """One that we lack explains more than the keys that come with it.

    A name of theirs is no typo, so the nearest of ours would be another algorithm.
    """
    registries = {"learner": LEARNERS, "mac": CONTROLLERS, "mixer": MIXERS, "agent": AGENTS}
    for key, registry in registries.items():
        name = keys.text(key)
        if not name or name in registry.built_in or is_nothing(keys.entries[key].value):
            continue
        if (name not in _ADVICE and not keys.their_algorithm) or name in registry.names():
            continue
        if ":" in name:
            try:
                registry.load(name)
            except ConfigError as error:
                raise keys.refusal(key, str(error)) from error
            continue
        advice = f"We have {', '.join(registry.names())}."
        if registry.adapter:
            advice += f" For your own class, give {key}=module:Class."
        problem = f"'{name}' is not among the {registry.group}. {_ADVICE.get(name, advice)}"
        raise keys.refusal(key, problem)


def _weighted_qmix(keys: Translation) -> None:
    keys.require(_ONLY_WEIGHTED)
    keys.ignore("central_rnn_hidden_dim")
    keys.rename("w", "weighting_alpha")
    if "hysteretic_qmix" in keys.entries:
        is_optimistic = keys.value("hysteretic_qmix", bool, True)
        keys.set_value("hysteretic_qmix", "optimistic" if is_optimistic else "central")
        keys.rename("hysteretic_qmix", "weighting")


def _qplex(keys: Translation) -> None:
    if keys.text("mixer") == "dmaq_qatten":
        return
    keys.set_value("mixer", "qplex")
    keys.require(_ONLY_QPLEX)
    keys.ignore("adv_hypernet_layers", "adv_hypernet_embed", "is_adv_attention", "is_stop_gradient")
    keys.rename("num_kernel", "qplex_heads")


def _facmac(keys: Translation, learner: str) -> None:
    is_discrete = learner.endswith("_discrete")
    # Its files blank the keys that they don't use.
    blanked = [name for name, entry in keys.entries.items() if is_nothing(entry.value)]
    keys.discard(*(name for name in blanked if name.startswith(_MAY_BE_BLANK)))
    keys.require(_ONLY_FACMAC)
    keys.ignore(*_UNUSED_BY_FACMAC)
    if keys.text("weight_decay").lower() in ("true", "false"):  # a switch that it never reads
        keys.ignore("weight_decay")
    if not is_discrete and keys.from_a_file("td_lambda"):  # only its discrete learners read it
        keys.ignore("td_lambda")
    _facmac_networks(keys, learner)
    _facmac_exploration(keys, is_discrete)
    _facmac_updates(keys, is_discrete)


def _facmac_networks(keys: Translation, learner: str) -> None:
    if keys.text("mac") in ("basic_mac", "cqmix_mac"):
        keys.set_value("mac", "maddpg_mac")
    if (agent := keys.text("agent")) in ("mlp", "qmixrnn"):
        keys.set_value("agent", "rnn")
        keys.imply(use_rnn=agent != "mlp")
    keys.imply(critic_type="ddpg_critic" if learner.startswith("facmac") else "maddpg_critic")


def _facmac_exploration(keys: Translation, is_discrete: bool) -> None:
    if keys.value("action_selector", str | None, None) in (None, "gumbel"):
        keys.discard("action_selector")  # drawing actions is the controller's job
    if is_discrete:
        keys.ignore("act_noise", "start_steps")
        return
    noise = keys.value("act_noise", float, 0.1)
    keys.imply(noise_start=noise, noise_finish=noise)
    keys.discard("act_noise")
    keys.rename("start_steps", "prefill_steps")


def _facmac_updates(keys: Translation, is_discrete: bool) -> None:
    mode = keys.text("target_update_mode") or "hard"
    if mode in ("soft", "exponential_moving_average"):
        keys.imply(target_update_interval_or_tau=keys.value("target_update_tau", float, 0.001))
        keys.discard("target_update_tau")
    elif mode == "hard":  # it counts updates, and its continuous learners copy after every one
        interval = keys.count("target_update_interval", 200) if is_discrete else 1
        keys.imply(target_update_interval_or_tau=interval)
        if is_discrete:
            keys.discard("target_update_interval")
    else:
        raise keys.refusal("target_update_mode", f"expected hard or soft, not '{mode}'.")
    keys.ignore("target_update_interval", "target_update_tau")
    if keys.text("runner_scope") == "transition":  # its buffer then holds single steps
        keys.rename("buffer_size", "buffer_steps")
        keys.imply(window=1, buffer_size=None)
        if not keys.user_set("updates_per_episode"):
            keys.imply(updates_per_step=keys.count("n_train", 1) / keys.count("learn_interval", 1))
        keys.discard("n_train", "learn_interval")
    keys.ignore("n_train", "learn_interval")
    keys.discard("target_update_mode", "runner_scope")
