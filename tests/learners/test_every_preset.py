"""What must hold for every preset, shared or not, on an environment full of awkward cases."""

import copy

import numpy as np
import pytest
import torch

from marl import EpisodeBatch, UpdateResult
from marl.controllers.base import Situation
from marl.core.clock import Clock
from marl.core.scheme import team_layout
from marl.learners.optimiser import Optimiser
from tests.running import CHAOS, PRESETS, collect, configure, parts_of

SMALL = "hidden_dim=16 batch_size_run=3 batch_size=6 env_args.rich=True encoder_dim=8"
SMALL += (
    " transformer_dim=16 critic_hidden_dim=16 prefill_steps=0 role_action_spaces_update_start=0"
)
VARIANTS = [
    *PRESETS,
    *(f"{name}_ns" for name in PRESETS),
    "qmix agent=tarmac standardise_observations=True td_lambda=0.5 window=3 burn_in=2",
    "iql common_reward=False standardise_rewards=True standardise_returns=True",
    "mappo critic_use_rnn=True obs_individual_obs=True n_minibatches=2 rollout_steps=20",
    "maddpg use_rnn=True obs_last_action=True window=null td_lambda=0.5 twin_critics=True",
    "masac mixer=vdn exploration_hold=3",
    "vdn agent=entity entity_dim=8 entity_heads=2",
    "mappo exploration_hold=3 rollout_steps=20",
]


def words_for(variant):
    """The variant on the widest kind of action that it takes."""
    learner = configure(f"config={variant} {CHAOS}").settings.learner
    kinds = learner.factory.supports(learner.settings).actions
    kind = next(kind for kind in ("mixed", "branched", "discrete") if kind in kinds)
    return f"{SMALL} config={variant} {CHAOS} env_args.actions={kind}"


def next_batch(parts, clock):
    """Feed the learner until it is about to update, and take that batch instead."""
    batches = []
    parts.learner.learn = lambda batch, _: batches.append(batch) or UpdateResult({})
    while not batches:
        parts.runner.sync({})
        collected = parts.runner.collect(parts.feed.demand(), clock.t_env)
        parts.feed.store(collected)
        list(parts.feed.updates(clock))
    del parts.learner.learn
    return batches[0]


@pytest.fixture(params=VARIANTS)
def parts(request):
    with parts_of(words_for(request.param)) as parts:
        yield parts


def ready_batch(parts):
    """A batch of the learner's main phase: for RODE, after its roles are formed."""
    batch = next_batch(parts, Clock())
    if parts.learner.update(batch, Clock()).clear_buffer:
        parts.feed.buffer.clear()
    return next_batch(parts, Clock())


def test_stepping_equals_unrolling(parts):
    ready_batch(parts)
    mac, stepped = parts.learner.mac, []
    unhooked, compiled = copy.deepcopy(mac), []  # a hook makes a network act through torch
    for network in (mac.agent, getattr(mac, "role_agent", None)):
        if network is not None:
            network.register_forward_hook(lambda _, __, output: stepped.append(output.outputs))
    episode = max(collect(parts, 6), key=len)
    layout = team_layout(mac.spec, episode.rows["reward"].shape[1] == 1).extended(
        mac.extra_scheme()
    )
    rows = {name: array.copy() for name, array in episode.rows.items()}

    stepped.clear()
    memory, situation = mac.initial_state(1), Situation("train", 0, np.random.default_rng(0))
    with torch.no_grad():
        for t in range(len(episode) + 1):
            view = {name: rows[name][t : t + 1] for name in mac.spec.view_layout()}
            compiled.append(unhooked.step(view, memory).outputs)
            decision, memory = mac.act(view, memory, situation)
            rows["actions"][t], rows["continuous_actions"][t] = (a[0] for a in decision.actions)
        per_step = len(stepped) // (len(episode) + 1)
        by_network = [torch.cat(stepped[i::per_step], 1) for i in range(per_step)]

        stepped.clear()
        batch = EpisodeBatch.from_episodes(layout, [type(episode)(rows)])
        whole = mac.unroll(batch).outputs
        if hasattr(mac, "decoder"):  # test_mat.py compares what that makes of the agents' outputs
            whole = stepped[0]
        if per_step == 1:
            torch.testing.assert_close(torch.cat(compiled, 1), whole, atol=1e-5, rtol=1e-5)
        else:
            mac.unroll_roles(batch)
    for one_by_one, at_once in zip(by_network, stepped, strict=True):
        torch.testing.assert_close(one_by_one, at_once, atol=1e-5, rtol=1e-5)


def with_rubbish_for_padding(batch):
    """Two more rows, and every padded entry replaced by one from some real row."""
    real = batch["filled"][..., 0]
    data = {"filled": torch.nn.functional.pad(batch["filled"], (0, 0, 0, 2))}
    padding = ~data["filled"][..., 0]
    for name, field in batch.layout.fields.items():
        data[name] = batch[name].clone()
        if not field.episode_const:
            data[name] = torch.cat([data[name], data[name][:, :2]], 1)
            rubbish = batch[name][real][torch.randint(int(real.sum()), (int(padding.sum()),))]
            data[name][padding] = rubbish * 7 + 3 if rubbish.is_floating_point() else rubbish
    return EpisodeBatch.of(batch.layout, data, batch.weights, batch.burn_in)


def test_padding_changes_no_loss(parts, monkeypatch):
    batch = ready_batch(parts)
    padded = with_rubbish_for_padding(batch)
    # Noise is drawn by shape, which the padding changes, so here it is constant.
    monkeypatch.setattr(torch, "rand_like", lambda x: torch.full_like(x, 0.3))
    monkeypatch.setattr(torch, "randn_like", lambda x: torch.full_like(x, 0.3))
    results = []
    for each in (batch, padded):
        torch.manual_seed(0)
        results.append(copy.deepcopy(parts.learner).update(each, Clock()))
    plain, other = ({k: float(v) for k, v in result.metrics.items()} for result in results)
    assert other == pytest.approx(plain, rel=2e-3, abs=1e-4)
    if results[0].priorities is not None:
        torch.testing.assert_close(results[0].priorities, results[1].priorities)


def test_rows_with_no_available_action_stay_finite(parts):
    batch = ready_batch(parts)
    batch["avail_actions"][:, ::2] = False
    batch["avail_actions"][0] = False
    result = parts.learner.update(batch, Clock())
    assert all(np.isfinite(float(value)) for value in result.metrics.values())
    assert all(abs(float(value)) < 1e6 for value in result.metrics.values())
    for network in parts.learner.networks().values():
        assert all(parameter.isfinite().all() for parameter in network.parameters())


def test_every_trainable_parameter_gets_a_gradient(parts, monkeypatch):
    moved, step = set(), Optimiser.step

    def watched(self, losses):
        norm = step(self, losses)
        moved.update(id(p) for p in self.parameters if p.grad is not None and p.grad.any())
        return norm

    monkeypatch.setattr(Optimiser, "step", watched)
    parts.learner.update(ready_batch(parts), Clock())
    copied = ["mac"] * hasattr(parts.learner, "single")  # HAPPO trains each agent's in a copy
    idle = [
        f"{owner}.{name}"
        for owner, network in parts.learner.networks().items()
        for name, parameter in network.named_parameters()
        if parameter.requires_grad and id(parameter) not in moved and owner not in copied
    ]
    assert not idle


@pytest.mark.cuda
@pytest.mark.parametrize("buffer_cpu_only", [True, False])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_gpu_computes_what_the_cpu_does(variant, buffer_cpu_only, monkeypatch):
    monkeypatch.setattr(torch, "rand_like", lambda x: torch.full_like(x, 0.3))
    monkeypatch.setattr(torch, "randn_like", lambda x: torch.full_like(x, 0.3))
    results = []
    for use_cuda in (False, True):
        words = f"{words_for(variant)} use_cuda={use_cuda} buffer_cpu_only={buffer_cpu_only}"
        with parts_of(words) as parts:
            batch = next_batch(parts, Clock())
            assert batch.device.type == ("cuda" if use_cuda else "cpu")
            metrics = parts.learner.update(batch, Clock()).metrics
            results.append({name: float(value) for name, value in metrics.items()})
            parts.learner.update(ready_batch(parts), Clock())
    assert results[1] == pytest.approx(results[0], rel=2e-2, abs=1e-3)
