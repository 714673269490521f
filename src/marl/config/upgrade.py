"""Reading the record of a run that was made before some of today's keys existed."""

from collections.abc import Mapping
from typing import Any

# Before env_args.image_layout, these flattened every Box of four axes or more.
_READ_SPACES = ("gym", "gymma", "pettingzoo", "pymarl", "vmas")
_UNITY_AS_BEFORE = {"target_frame_rate": -1, "capture_frame_rate": 60}
# By the key that chooses a part and its name: how it worked, where its default is now another.
_PARTS_AS_BEFORE: dict[tuple[str, str], dict[str, Any]] = {
    ("critic_type", "coma_critic"): {"expected_targets": True},
    ("mixer", "qplex"): {"qplex_weight_floor": 0, "qplex_margin": 0},
    ("learner", "weighted_q_learner"): {"central_mixing_layers": 2},
    ("learner", "maddpg_learner"): {"greedy_targets": False},
    ("learner", "rode_learner"): {
        "whiten_embeddings": True,
        "reselect_roles": False,
        "discount_within_roles": True,
    },
}
# Keys that earlier records lack, each at the value with which a run is as those were.
_AS_BEFORE: dict[str, Any] = {
    "scene_defaults": False,
    "precision": "float32",
    "act_on_gpu": False,
    "env_on_gpu": False,
    "test_share": None,
    "test_give_up": None,
    "test_at_start": True,
    "longest_episode": None,
    "image_encoder": "conv",
    "exploration_hold": 1,
    "success_share": 0,
    "fragment_steps": None,
    "advantage_floor": 0,
    "backend": "auto",
    "anneal_shape": "linear",
    "optimizer_args": {},
    "agent_layers": 2,
    "critic_layers": 2,
    "layer_norm": False,
    "orthogonal_init": False,
    "output_gain": 0.01,
    "policy_per_behaviour": False,
    "behaviours": {},
    "self_play": False,
    "save_steps": 20_000,
    "swap_steps": 2000,
    "pool_size": 10,
    "play_against_latest_model_ratio": 0.5,
    "initial_elo": 1200,
    **dict.fromkeys(("team_change", "test_opponent")),
    **dict.fromkeys(("feed", "reward_bonus", "huber_delta", "value_clip", "target_kl")),
    **dict.fromkeys(("anneal_time", "lr_finish", "eps_clip_finish", "entropy_coef_finish")),
    "extrinsic_strength": 1,
    **dict.fromkeys(("curiosity_strength", "rnd_strength", "gail_strength"), 0),
    **dict.fromkeys(("curiosity_hidden_dim", "rnd_hidden_dim", "gail_hidden_dim"), 128),
    "curiosity_lr": 3e-4,
    "rnd_lr": 1e-4,
    "gail_lr": 3e-4,
    "gail_use_actions": False,
    **dict.fromkeys(
        ("demo_path", "gail_demo_path", "demo_fill_buffer", "bc_strength", "bc_epochs")
    ),
    "bc_steps": 50_000,
    "bc_batch_size": 128,
    **{key: value for keys in _PARTS_AS_BEFORE.values() for key, value in keys.items()},
}


def missing_from(record: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that ``record`` lacks and whose defaults would change it, as that run had them.

    ``record`` is nested, or has dotted keys. ``record | missing_from(record)`` is of the same kind.
    """
    as_they_were: dict[str, Any] = {"scene_defaults": False}
    nested: dict[str, Any] = {}
    parts = _PARTS_AS_BEFORE | {("critic_type", "poca_critic"): {"critic_use_rnn": False}}
    for (key, name), keys in parts.items():
        if (chosen := str(record.get(key))) == name or ":" in chosen:  # it may build on ours
            as_they_were |= keys
    if record.get("env") in _READ_SPACES:
        arguments = record.get("env_args")
        if not (isinstance(arguments, Mapping) and arguments):
            as_they_were["env_args.image_layout"] = "flat_stacks"
        elif "image_layout" not in arguments:
            nested = {"env_args": {**arguments, "image_layout": "flat_stacks"}}
    if record.get("env") == "unity" and isinstance(record.get("env_args"), Mapping):
        nested = {"env_args": _UNITY_AS_BEFORE | dict(record["env_args"])}
    return nested | {key: value for key, value in as_they_were.items() if key not in record}


def of_changed_parts(values: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of its parts whose defaults have changed, as this run had them."""
    used = (keys for (key, name), keys in _PARTS_AS_BEFORE.items() if values.get(key) == name)
    return {key: values.get(key, before) for keys in used for key, before in keys.items()}


def without_idle_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """So that a run is known for the same as an earlier one, whose record has fewer keys."""
    kept = {k: v for k, v in values.items() if k not in _AS_BEFORE or v != _AS_BEFORE[k]}
    if arguments := kept.get("env_args"):
        idle: dict[str, Any] = {"image_layout": None, "entities": False}
        if values.get("env") != "unity":  # which always had a key `behaviour`
            idle |= {"behaviour": None, "sides": {}}
        else:
            idle |= _UNITY_AS_BEFORE | {"target_sensor": None}
        kept["env_args"] = {k: v for k, v in arguments.items() if k not in idle or v != idle[k]}
    return kept
