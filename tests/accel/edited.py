"""``python -m tests.accel.edited FOLDER``: trains the copy of marl in there under each edit.

It prints, as JSON, how far each edit moves the weights. Forking spares each run torch's import.
"""

import json
import multiprocessing
import sys
from pathlib import Path

import numba  # noqa: F401
import torch
import torch._dynamo

# name: (preset, file, old, new)
EDITS = {
    "nothing, in QMIX": ("qmix", "learners/returns.py", "errors.square()", "errors * errors"),
    "nothing, in PPO": ("mappo", "nets/agents.py", "self.fc1(x).relu()", "self.fc1(x).clamp(0)"),
    "TD loss": ("qmix", "learners/returns.py", "loss = (emphasis *", "loss = (2 * emphasis *"),
    "Q target": ("qmix", "learners/q_learner.py", "batch, values[:, 1:]", "batch, -values[:, 1:]"),
    "λ-returns": ("qmix", "learners/returns.py", "(1 - carried) * next", "carried * next"),
    "QMIX": ("qmix", "nets/mixers/qmix.py", "hyper_w_1(state).abs()", "hyper_w_1(state)"),
    "VDN": ("vdn", "nets/mixers/vdn.py", "utilities.sum(", "utilities.mean("),
    "QPLEX": ("qplex", "nets/mixers/qplex.py", ".abs()", ".square()"),
    "agent": ("qmix", "nets/agents.py", "self.fc1(x).relu()", "self.fc1(x).tanh()"),
    "GRU": ("qmix", "nets/layers.py", "x_n + r * h_n", "x_n - r * h_n"),
    "talking agent": ("iql agent=tarmac", "nets/communication.py", "[own, heard]", "[own, -heard]"),
    "PPO's sign": ("mappo", "learners/actor_critic.py", "loss = -gain", "loss = gain"),
    "critic's loss": ("mappo", "learners/actor_critic.py", "(values - est", "(values + est"),
    "softmax": ("mappo", "ops/distributions.py", "branch.log_softmax", "(3 * branch).log_softmax"),
    "QTRAN": ("qtran", "learners/qtran.py", "opt_loss * optimal", "opt_loss * -optimal"),
    "weighted QMIX": ("ow_qmix", "learners/weighted_qmix.py", "q_tot < y", "q_tot > y"),
    "RODE": ("rode", "learners/rode.py", "(change - observations", "(change + observations"),
    "DDPG": ("maddpg", "learners/ddpg.py", "size - gain", "size + gain"),
    "SAC": ("masac", "learners/sac.py", "* entropy * acts", "* -entropy * acts"),
}
SMALL = (
    "hidden_dim=8 critic_hidden_dim=8 batch_size=4 batch_size_run=2 prefill_steps=0 td_lambda=0.3 "
    "optimizer=sgd lr=0.05 critic_warm_start=False"
)


def trained_weights(preset):
    import marl
    from tests.running import CHAOS, parts_of

    assert marl.__file__.startswith(sys.argv[1])
    with parts_of(f"config={preset} {CHAOS} {SMALL}") as parts:
        clock = marl.Clock()
        while clock.updates < 3:
            parts.feed.store(parts.runner.collect(parts.feed.demand(), 0))
            list(parts.feed.updates(clock))
        weights = torch.nn.ModuleList(parts.learner.networks().values()).parameters()
        return torch.cat([weight.flatten() for weight in weights]).tolist()


def in_a_new_process(presets):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return dict(
            zip(presets, map(torch.tensor, pool.map(trained_weights, presets)), strict=True)
        )


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    sys.dont_write_bytecode = True
    plain, moved = in_a_new_process(sorted({edit[0] for edit in EDITS.values()})), {}
    for name, (preset, file, old, new) in EDITS.items():
        path = Path(sys.argv[1], "marl", file)
        source = path.read_text(encoding="utf-8")
        assert old in source, name
        path.write_text(source.replace(old, new), encoding="utf-8")
        moved[name] = float((in_a_new_process([preset])[preset] - plain[preset]).abs().max())
        path.write_text(source, encoding="utf-8")
    print(json.dumps(moved))
