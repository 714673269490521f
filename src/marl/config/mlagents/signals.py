"""A behaviour's ``reward_signals`` and ``behavioral_cloning``."""

from typing import Any, Literal

from marl.config import per_agent
from marl.config.mlagents.section import Section

Encoder = Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"]
Conditioning = Literal["hyper", "none"]

_LEARNING_RATES = {"curiosity": 3e-4, "gail": 3e-4, "rnd": 1e-4}
_NETWORK: dict[str, Any] = {
    "normalize": bool,
    "num_layers": int,
    "vis_encode_type": Encoder,
    "goal_conditioning_type": Conditioning,
    "deterministic": bool,
}


def rewards(signals: Section, is_written: bool) -> None:
    """Signals that are listed take the place of their default, which is the game's reward."""
    names = ("extrinsic", *_LEARNING_RATES)
    chosen = [name for name in names if signals.has(name) or name in signals.items]
    if is_written and "extrinsic" not in chosen:
        signals.give("extrinsic", {"extrinsic_strength": 0}, "it is not among the signals")
    shared = None
    for name in chosen or ["extrinsic"] * (not is_written):
        signal = signals.section(name)
        gamma = signal.get("gamma", float, 0.99, at_least=0, at_most=1)
        if shared is None:
            signal.give("gamma", {"gamma": (shared := gamma)})
        elif signal.has("gamma") or gamma != shared:
            signal.give("gamma", {}, f"all signals share gamma={shared}")
        signal.carry("strength", f"{name}_strength", float, 1.0, at_least=0)
        network = signal.section("network_settings")
        if name == "extrinsic":
            _unused(network, "the game's reward has no network", hidden_units=int)
        else:
            _learned(signal, network, name)


def _learned(signal: Section, network: Section, name: str) -> None:
    signal.carry("learning_rate", f"{name}_lr", float, _LEARNING_RATES[name], at_least=0)
    if signal.has("encoding_size") and not signal.has("network_settings"):
        signal.carry("encoding_size", f"{name}_hidden_dim", int, at_least=1)
    else:
        signal.idle("encoding_size", int, "network_settings takes its place")
        network.carry("hidden_units", f"{name}_hidden_dim", int, 128, at_least=1)
    _unused(network, "of a signal's network, only the width is chosen")
    if name == "gail":
        signal.carry("demo_path", "gail_demo_path", str)
        signal.carry("use_actions", "gail_use_actions", bool, False)
        signal.idle("use_vail", bool, "the discriminator has no variational bottleneck")


def _unused(network: Section, reason: str, **more: Any) -> None:
    for key, kind in (_NETWORK | more).items():
        network.idle(key, kind, reason)
    memory = network.section("memory")
    for key in ("sequence_length", "memory_size"):
        memory.idle(key, int, reason)


def cloning(own: Section, batch: int, trainer: str) -> None:
    remark = "it also fills the buffer" * (trainer == "sac")
    own.give("demo_path", {"demo_path": own.get("demo_path", str)}, remark)
    own.carry("strength", "bc_strength", float, 1.0, at_least=0)
    own.give("steps", {"bc_steps": per_agent.count(own.get("steps", int, 0, at_least=0))})
    size = own.get("batch_size", int, batch, at_least=0) or batch
    own.give("batch_size", {"bc_batch_size": per_agent.count(size)})
    own.give("num_epoch", {"bc_epochs": own.get("num_epoch", int, 3, at_least=0) or 3})
    own.idle("samples_per_update", int, "bc_epochs and bc_batch_size say how much is cloned")
