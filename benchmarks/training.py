"""Steps a second while training, where the time goes, peak memory, and the share of this machine's
matrix-multiply rate that is used. Each workload runs the real loop in a process of its own.

    python benchmarks/training.py                  # all; needs the extras lbforaging and jaxmarl
    python benchmarks/training.py W3 n_threads=1   # some of them, with other settings
"""

import io
import logging
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from typing import Any

import numba
import psutil
import torch
from torch import nn

from marl import ActorCriticLearner, QLearner
from marl.accel.cpu.matmul import add_product
from marl.config import resolve
from marl.core.specs import EnvSpec
from marl.experiment.build import Parts, build
from marl.experiment.display import Display
from marl.experiment.logger import Logger
from marl.experiment.loop import Loop
from marl.experiment.training import Solo
from marl.nets.agents import AgentSizes, RNNAgent, RNNSettings
from marl.nets.critics.base import CriticInputs
from marl.nets.critics.value import IndependentCritic, StateValue, StateValueSettings
from marl.nets.layers import GRU, Linear, mlp

WARM_UP_SECONDS = float(os.environ.get("WARM_UP_SECONDS", 2))
SECONDS = float(os.environ.get("SECONDS_EACH", 8))


class CriticPerAgent(StateValue):
    """The peers' MAPPO values the state once for each agent; ours would value it once for all."""

    Settings = IndependentCritic.Settings

    def __init__(self, settings: StateValueSettings, spec: EnvSpec) -> None:
        inputs = CriticInputs(settings, spec, state=True, own=False)
        super().__init__(settings, inputs, AgentSizes(spec.n_agents, inputs.size, 1))


class DeepAgent(RNNAgent):
    """JaxMARL's MAPPO has one more hidden layer than PyMARL's agent, after the GRU."""

    def __init__(self, settings: RNNSettings, sizes: AgentSizes) -> None:
        super().__init__(settings, sizes)
        self.fc2 = mlp([self.n_features, self.n_features, sizes.n_outputs])


class DeepCritic(CriticPerAgent):
    def __init__(self, settings: StateValueSettings, spec: EnvSpec) -> None:
        super().__init__(settings, spec)
        self.body.fc2 = mlp([self.body.n_features, self.body.n_features, 1])


class EditedQ(QLearner):
    def action_loss(self, *arguments: Any) -> Any:
        return super().action_loss(*arguments)


class EditedPPO(ActorCriticLearner):
    def policy_loss(self, *arguments: Any) -> Any:
        return super().policy_loss(*arguments)


TASK = "Foraging-8x8-2p-2f-coop-v3"
REAL = f"env=gym env_args.key=lbforaging:{TASK} runner=parallel"
COMPILED = f"env=foraging env_args.key={TASK}"
# By their parts and not by their presets, which would bring settings tuned for the task.
QMIX = "learner=q_learner mixer=qmix hidden_dim=64 use_rnn=True batch_size=32"
W1 = f"{QMIX} updates_per_episode=1 standardise_rewards=True"
MAPPO = "learner=actor_critic_learner mac=stochastic_mac hidden_dim=128 epochs=4"
SMALL_MAPPO = (
    f"{MAPPO} use_rnn=False critic_type=__main__:CriticPerAgent batch_size=10 n_minibatches=1 "
    "q_nstep=5 standardise_rewards=True"
)
WORKLOADS = {
    "W1": f"{REAL} {W1} batch_size_run=32",
    "W1-async": f"{REAL} {W1} runner=async n_actors=1 batch_size_run=64",
    "W1-compiled": f"{COMPILED} {W1} batch_size_run=32",
    "W2": f"{REAL} {SMALL_MAPPO} batch_size_run=60",
    "W2-compiled": f"{COMPILED} {SMALL_MAPPO} batch_size_run=60",
    "W3": f"env=spread {QMIX} updates_per_episode=0.125 batch_size_run=64",
    "W4": f"env=spread {MAPPO} use_rnn=True agent=__main__:DeepAgent critic_use_rnn=True "
    "critic_type=__main__:DeepCritic rollout_steps=2048 n_minibatches=4 batch_size_run=32",
    "W5": f"env=smax {MAPPO} use_rnn=True agent=__main__:DeepAgent critic_use_rnn=True "
    "critic_type=__main__:DeepCritic rollout_steps=16384 n_minibatches=4 batch_size_run=128",
}
# Any change to a loss costs its fused kernel, and these change nothing else.
WORKLOADS |= {
    f"{name}-edited": f"{words} learner=__main__:Edited{'Q' if QMIX in words else 'PPO'}"
    for name, words in WORKLOADS.items()
}
NEVER = "t_max=1e12 test_interval=1e12 log_interval=1e12 test_nepisode=1"
COMMON = f"seed=1 use_cuda=False obs_last_action=False scene_defaults=False {NEVER}"


class TimeIsUpError(Exception):
    pass


class Meter:
    """Wraps the parts of a run, and stops it once it has been timed for long enough."""

    def __init__(self, parts: Parts, loop: Loop) -> None:
        self.seconds: Counter[str] = Counter()
        self.clock, self.began, self.first_step = loop.clock, None, 0
        self._warm_at: float | None = None
        self._updates = 0
        runner: Any = parts.runner
        if hasattr(runner, "_train_env"):  # under actors, "acting" is the wait for them
            self._time(runner._train_env, "step")
        self._time(runner, "collect", before=self._tick)
        self._time(parts.learner, "learn")

    def _time(self, owner: Any, name: str, before: Callable[[], None] | None = None) -> None:
        call = getattr(owner, name)

        def timed(*arguments: Any) -> Any:
            if before:
                before()
            began = time.perf_counter()
            result = call(*arguments)
            self.seconds[name] += time.perf_counter() - began
            return result

        setattr(owner, name, timed)

    def _tick(self) -> None:
        """Both ends of the timing fall just after an update, so that it holds whole rounds."""
        if self.clock.updates == self._updates:
            return
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        now, self._updates = time.perf_counter(), self.clock.updates
        self._warm_at = self._warm_at or now + WARM_UP_SECONDS
        if self.began is None and now > self._warm_at:
            self.began, self.first_step, self.seconds = now, self.clock.t_env, Counter()
        elif self.began and now > self.began + SECONDS:
            self.elapsed = now - self.began
            raise TimeIsUpError


def flops_a_step(parts: Parts, loop: Loop) -> float:
    """Of the layers' products over a few more updates; a backward pass counts as two more.

    Padding is left out, by its share of the whole batch.
    """
    total, real, learn = 0.0, 1.0, parts.learner.learn
    logging.disable(logging.WARNING)  # the hooks make the kernels stand down, which say so

    def noting_padding(batch: Any, clock: Any) -> Any:
        nonlocal real
        real = float(batch["filled"].float().mean())
        return learn(batch, clock)

    parts.learner.learn = noting_padding

    def count(layer: nn.Module, inputs: tuple[torch.Tensor, ...], _: Any) -> None:
        nonlocal total
        rows = int(inputs[2].sum()) if isinstance(layer, GRU) else real * inputs[0][..., 0].numel()
        weights = sum(w.numel() for name, w in layer.named_parameters() if "weight" in name)
        total += 2 * rows * weights / layer.copies * (3 if torch.is_grad_enabled() else 1)

    for layer in nn.ModuleList(parts.learner.networks().values()).modules():
        if isinstance(layer, GRU | Linear):
            layer.register_forward_hook(count)
    steps, updates, runner, mac = 0, 0, parts.runner, parts.learner.mac
    acting = 2 * mac.spec.n_agents * sum(p.numel() for p in mac.parameters())  # no hook sees it
    while updates < 2:
        collected = type(runner).collect(runner, parts.feed.demand(), loop.clock.t_env)
        parts.feed.store(collected)
        steps += collected.steps
        updates += len(list(parts.feed.updates(loop.clock)))
    return total / steps + acting


def multiply_rate() -> float:
    """FLOP/s of one core on float32 matrices that fit its cache: the better of torch and ours."""
    torch.set_num_threads(1)
    a, b, c = torch.randn(3, 192, 192)
    best = 0.0
    ours = numba.njit(lambda a, b, c: add_product(a, b, c))
    for product in (lambda: c.addmm_(a, b), lambda: ours(a.numpy(), b.numpy(), c.numpy())):
        for _ in range(300):
            began = time.perf_counter()
            product()
            best = max(best, 2 * 192**3 / (time.perf_counter() - began))
    return best


def peak_bytes() -> int:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def measure(name: str, words: list[str]) -> None:
    config = resolve([*f"{COMMON} {WORKLOADS[name]}".split(), *words])
    with build(config.settings) as parts, redirect_stdout(io.StringIO()):
        loop = Loop(config, Solo(config, parts), Logger(), Display())
        meter = Meter(parts, loop)
        with suppress(TimeIsUpError):
            loop.train()
        spent, elapsed, peak = meter.seconds.copy(), meter.elapsed, peak_bytes()
        rate = (loop.clock.t_env - meter.first_step) / elapsed
        # Its hooks would have torch.compile start again, and the share is of the CPU's rate.
        is_counted = config.values["backend"] != "compile" and not config.values["use_cuda"]
        flops = flops_a_step(parts, loop) if is_counted else 0
    sampling = elapsed - spent["collect"] - spent["learn"]  # with storing, and the loop itself
    split = spent["step"], spent["collect"] - spent["step"], sampling, spent["learn"]
    shares = "".join(f"{seconds / elapsed:10.0%}" for seconds in split)
    used = rate * flops / (multiply_rate() * psutil.cpu_count())
    print(f"{name:20}{rate:10,.0f}{shares}{peak / 1e6:9,.0f}{used:10.0%}", flush=True)


def main(arguments: list[str]) -> None:
    names = [word for word in arguments if "=" not in word] or list(WORKLOADS)
    words = [word for word in arguments if "=" in word]
    if names[0] == "--here":
        return measure(names[1], words)
    print(f"{psutil.cpu_count()} cores, each multiplying at {multiply_rate() / 1e9:.0f} GFLOP/s")
    columns = "".join(f"{c:>10}" for c in ("steps/s", "env", "acting", "sampling", "update"))
    print(f"{'':20}{columns}{'peak MB':>9}{'of rate':>10}", flush=True)
    for name in names:
        subprocess.run([sys.executable, __file__, "--here", name, *words], check=True)
    return None


if __name__ == "__main__":
    main(sys.argv[1:])
