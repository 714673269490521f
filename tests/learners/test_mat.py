"""MAT's attention against worked numbers, and that choosing in turn equals scoring at once."""

import math

import pytest
import torch

from marl.core.clock import Clock
from marl.core.errors import ConfigError
from marl.nets.transformer import ActionDecoder, Attention, TeamEncoder
from tests.learners.test_every_preset import next_batch, words_for
from tests.running import CUE, Run, configure, parts_of


def test_attention():
    attention = Attention(width=1, heads=1, copies=1)
    for name, weight in attention.named_parameters():
        weight.data.fill_("weight" in name)
    asked = torch.tensor([[[0.0], [math.log(3)], [9.0]]])
    found = attention(torch.tensor([[[1.0], [2.0], [0.0]]]), asked, torch.tensor([[[1, 1, 0]]]) > 0)
    # The odds of the second against the first are 3, 9 and 1. Nobody sees the third.
    assert found.ravel().tolist() == pytest.approx([x * math.log(3) for x in (0.75, 0.9, 0.5)])


@pytest.mark.parametrize("copies", [1, 4])
def test_an_agent_hears_the_living_and_the_actions_of_those_who_chose_before_it(copies):
    torch.manual_seed(0)
    encoder, decoder = TeamEncoder(8, 2, 2, copies), ActionDecoder(8, 2, 2, copies, 3, 3)
    alive, acts = torch.tensor([[1, 0, 1, 1]]) > 0, torch.tensor([[1, 0, 1, 1]]) > 0

    def outputs(embeddings, actions):
        return decoder(encoder(embeddings, alive), actions, acts)[acts]

    slopes = torch.autograd.functional.jacobian(outputs, (torch.rand(1, 4, 8), torch.rand(1, 4, 3)))
    by_embedding, by_action = (x.abs().sum((1, 2, 4)).gt(0).int().tolist() for x in slopes)
    assert by_embedding == [[1, 0, 1, 1]] * 3
    assert by_action == [[0, 0, 0, 0], [1, 0, 0, 0], [1, 0, 1, 0]]


@pytest.mark.parametrize(
    "words", ["", "share_parameters=False state_dependent_std=True exploration_hold=3"]
)
def test_one_pass_gives_the_probabilities_with_which_the_agents_chose_in_turn(words):
    with parts_of(
        f"{words_for('mat')} transformer_dim=8 rollout_steps=40 fragment_steps=3 {words}"
    ) as parts:
        mac = parts.learner.mac
        for weight in mac.decoder.parameters():
            weight.data.normal_(0, 0.3)
        batch = next_batch(parts, Clock())
    policy = mac.distribution(mac.unroll(batch).outputs, batch["avail_actions"])
    at_once = policy.log_prob(batch["actions"], batch["unsquashed_actions"])
    assert not batch.acts[batch["filled"][..., 0]].all()
    assert (at_once - batch["log_probs"])[:, :-1][batch.decision_mask].abs().max() < 1e-4


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("mat critic_type=coma_critic", "holds the teammates' actions fixed"),
        ("mat critic_type=poca_critic", "holds the teammates' actions fixed"),
        ("mat common_reward=False", "needs a common reward"),
        ("mat transformer_heads=3", "a multiple of transformer_heads"),
        ("masac mac=transformer_mac", "can't train it"),
    ],
)
def test_what_can_not_work_is_refused(words, reason):
    with pytest.raises(ConfigError, match=reason):
        configure(f"config={words} {CUE}")


@pytest.mark.parametrize(("name", "expected"), [("mat", 1), ("mappo", 0)])
def test_only_in_turn_can_like_agents_all_pick_different_actions(name, expected, tmp_path):
    words = "env=matrix env_args.game=distinct obs_agent_id=False batch_size_run=128 t_max=2560"
    words += " batch_size=128 transformer_dim=32"
    run = Run(f"config={name} {words} save_model=False", tmp_path)
    assert run.latest["test_return_mean"] == expected
