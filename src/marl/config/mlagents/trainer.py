"""One behaviour's settings: its trainer, networks and schedules."""

from typing import Any, Literal

from marl.config import per_agent
from marl.config.mlagents import signals
from marl.config.mlagents.section import Section

PRESETS = {"poca": "poca", "ppo": "ippo", "sac": "isac"}
Schedule = Literal["constant", "linear"]
LAST_LR, LAST_BETA, LAST_EPSILON = 1e-10, 1e-5, 0.1  # where their linear schedules end
SHORTEST_FRAGMENT, FRAGMENTS_A_MINIBATCH = 32, 16
NO_WEIGHTS = (
    "ML-Agents' weights don't fit our networks. Take the line out; "
    "to start from a run of ours, set init_from."
)


def translate_behaviour(own: Section) -> None:
    trainer = own.get("trainer_type", Literal["ppo", "poca", "sac"], "ppo")
    # Only their POCA adds the other agents' rewards to an agent's own.
    own.give("trainer_type", {"config": PRESETS[trainer], "common_reward": trainer == "poca"})

    hyper, network = own.section("hyperparameters"), own.section("network_settings")
    batch = hyper.get("batch_size", int, 128 if trainer == "sac" else 1024, at_least=1)
    if trainer == "sac":
        _replay(hyper, batch, _network(network, trainer, batch))
        own.idle("time_horizon", int, "SAC bootstraps from every step")
    else:
        _rollouts(hyper, batch, trainer)
        _fragments(own, batch, _network(network, trainer, batch))
    signals.rewards(own.section("reward_signals"), own.has("reward_signals"))
    if own.has("behavioral_cloning"):
        signals.cloning(own.section("behavioral_cloning"), batch, trainer)
    if own.has("self_play"):
        _self_play(own)
    _intervals(own)
    own.idle("threaded", bool, "to play while learning, set runner=async")
    own.idle("framework", str, "ML-Agents ignores it too")
    if own.has("init_path"):
        raise own.refusal("init_path", NO_WEIGHTS)


def _rollouts(hyper: Section, batch: int, trainer: str) -> None:
    buffer = hyper.get("buffer_size", int, 10240, at_least=1)
    hyper.give("batch_size", {"n_minibatches": buffer // batch or 1})
    hyper.give("buffer_size", {"rollout_steps": per_agent.count(buffer)})
    hyper.carry("num_epoch", "epochs", int, 3, at_least=1)
    hyper.carry("lambd", "td_lambda", float, 0.95, at_least=0, at_most=1)
    shape = _learning_rate(hyper, "linear")
    hyper.carry("beta", "entropy_coef", float, 5e-3, at_least=0)
    _schedule(hyper, "beta_schedule", shape, "entropy_coef_finish", LAST_BETA)
    hyper.carry("epsilon", "eps_clip", float, 0.2, above=0)
    _schedule(hyper, "epsilon_schedule", shape, "eps_clip_finish", LAST_EPSILON)
    if trainer == "ppo":
        hyper.idle("shared_critic", bool, "the critic always has weights of its own")


def _fragments(own: Section, batch: int, sequence: int | None) -> None:
    """Their minibatches are of single steps or of sequences, and ours of fragments."""
    horizon = own.get("time_horizon", int, 64, at_least=1)
    most, why = sequence, "sequence_length cuts the returns too"
    if most is None:
        most = max(batch // FRAGMENTS_A_MINIBATCH, min(SHORTEST_FRAGMENT, batch))
        why = "shorter, as a minibatch is of whole fragments and should mix several"
    own.give("time_horizon", {"fragment_steps": min(horizon, most)}, why * (most < horizon))


def _replay(hyper: Section, batch: int, sequence: int | None) -> None:
    window = sequence or 1
    ours = {"batch_size": per_agent.count(batch // window), "window": window, "td_lambda": 0}
    hyper.give("batch_size", ours)
    buffer = hyper.get("buffer_size", int, 50_000, at_least=1)
    hyper.give("buffer_size", {"buffer_steps": per_agent.count(buffer)})
    steps = hyper.get("buffer_init_steps", int, 0, at_least=0)
    remark = "of random play" * bool(steps)
    hyper.give("buffer_init_steps", {"prefill_steps": per_agent.count(steps)}, remark)
    interval = hyper.get("steps_per_update", float, 1, at_least=1e-6, at_most=1e12)
    hyper.give("steps_per_update", {"updates_per_step": per_agent.rate(1 / interval)})
    hyper.idle("reward_signal_steps_per_update", float, "signals learn at every update")
    hyper.carry("tau", "target_update_interval_or_tau", float, 0.005, above=0, at_most=1)
    temperature = hyper.get("init_entcoef", float, 1.0, above=0)
    hyper.give("init_entcoef", {"temperature": temperature, "target_entropy_share": 0.2})
    hyper.carry("save_replay_buffer", "save_buffer", bool, False)
    _learning_rate(hyper, "constant")


def _learning_rate(hyper: Section, default_shape: str) -> str:
    hyper.carry("learning_rate", "lr", float, 3e-4, at_least=0)
    return _schedule(hyper, "learning_rate_schedule", default_shape, "lr_finish", LAST_LR)


def _schedule(hyper: Section, key: str, default: str, finish: str, last: float) -> str:
    shape = hyper.get(key, Schedule, default)
    hyper.give(key, {finish: last if shape == "linear" else None})
    return str(shape)


def _network(network: Section, trainer: str, batch: int) -> int | None:
    """Returns the length of a sequence, if the agents have memory."""
    network.carry("normalize", "standardise_observations", bool, False)
    width = network.get("hidden_units", int, 128, at_least=1)
    ours = {"hidden_dim": width, "critic_hidden_dim": width}
    network.give("hidden_units", ours, "with ReLU in place of swish")

    remembers = network.has("memory")
    depth = max(network.get("num_layers", int, 2, at_least=0), 1) + remembers
    if trainer == "ppo":
        network.give("num_layers", {"agent_layers": depth, "critic_layers": depth})
    else:
        network.give("num_layers", {"agent_layers": depth}, "the critic's depth is fixed")

    if network.get("vis_encode_type", signals.Encoder, None) in ("nature_cnn", "resnet"):
        network.give("vis_encode_type", {"image_encoder": "conv"}, "our own, smaller stack")
    else:
        network.idle("vis_encode_type", signals.Encoder, "image_encoder chooses among ours")
    network.idle("goal_conditioning_type", signals.Conditioning, "a goal is an input as any other")
    network.idle("deterministic", bool, "training samples its actions; tests follow test_greedy")

    inputs: dict[str, Any] = {"use_rnn": remembers, "obs_last_action": False, "obs_agent_id": False}
    if trainer != "sac":
        inputs["critic_use_rnn"] = remembers
    if not remembers:
        network.give("memory", inputs)
        return None
    memory = network.section("memory")
    sequence = memory.get("sequence_length", int, 64, at_least=1)
    if sequence > batch:
        raise memory.refusal("sequence_length", f"it can't be above batch_size, which is {batch}.")
    remark = "a GRU in place of an LSTM" + "; the critics have none" * (trainer == "sac")
    memory.give("sequence_length", inputs, remark)
    memory.idle("memory_size", int, "the GRU is hidden_dim wide")
    return int(sequence)


def _self_play(own: Section) -> None:
    """These count agent steps here too."""
    play = own.section("self_play")
    own.give("self_play", {"self_play": True})
    save_steps = play.carry("save_steps", "save_steps", int, 20_000, at_least=1)
    play.carry("team_change", "team_change", int, 5 * save_steps, at_least=1)
    play.carry("swap_steps", "swap_steps", int, 2000, at_least=1)
    play.carry("window", "pool_size", int, 10, at_least=1)
    ratio = "play_against_latest_model_ratio"
    play.carry(ratio, ratio, float, 0.5, at_least=0, at_most=1)
    play.carry("initial_elo", "initial_elo", float, 1200.0)


def _intervals(own: Section) -> None:
    steps = int(own.get("max_steps", int | float, 500_000, at_least=0, at_most=1e18))
    own.give("max_steps", {"t_max": per_agent.count(steps)})
    often = own.get("summary_freq", int, 50_000, at_least=1)
    own.give("summary_freq", {"log_interval": per_agent.count(often)})
    kept = own.get("keep_checkpoints", int, 5)
    own.give("keep_checkpoints", {"keep_checkpoints": kept if kept > 0 else None})
    if own.is_on("even_checkpoints"):
        often = steps // max(kept, 1) or 1
        own.give("even_checkpoints", {"save_model_interval": per_agent.count(often)})
        own.idle("checkpoint_interval", int, "even_checkpoints takes its place")
    else:
        often = own.get("checkpoint_interval", int, 500_000, at_least=1)
        own.give("checkpoint_interval", {"save_model_interval": per_agent.count(often)})
