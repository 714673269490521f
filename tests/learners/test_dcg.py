"""Max-plus against brute force, and DCG's values and targets against worked numbers."""

import itertools

import pytest
import torch

from marl import ActionSpec, EnvSpec, Sensor
from marl.accel.attach import attach
from marl.core.errors import ConfigError
from marl.ops.max_plus import Graph
from tests.learners.test_losses import constant, episode, make, metrics
from tests.running import CUE, Run, configure


def by_hand(edges, utilities, payoffs, actions):
    """The values ``[N]`` of ``actions`` ``[A, N]``."""
    each = torch.arange(utilities.shape[-1])
    total = sum(own[u, each] for own, u in zip(utilities, actions, strict=True))
    return total + sum(payoffs[e, actions[i], actions[j], each] for e, (i, j) in enumerate(edges))


def best_and_found(edges, utilities, payoffs, n_rounds):
    n_agents, n_actions, n = utilities.shape
    joint = torch.tensor([*itertools.product(range(n_actions), repeat=n_agents)])
    every = [by_hand(edges, utilities, payoffs, u[:, None].expand(-1, n)) for u in joint]
    found = Graph(n_agents, edges).max_plus(utilities, payoffs, n_rounds)
    return torch.stack(every).amax(0), by_hand(edges, utilities, payoffs, found)


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_max_plus_equals_brute_force_on_trees(seed, ties):
    torch.manual_seed(seed)
    seats = torch.randperm(5).tolist()
    edges = [(seats[i], seats[torch.randint(i, ())])[:: (-1) ** i] for i in range(1, 5)]
    utilities, payoffs = torch.randn(5, 3, 200), 2 * torch.randn(4, 3, 3, 200)
    if ties:
        utilities, payoffs = utilities * 0, payoffs.sign()
    utilities[:, 1:][torch.rand(5, 2, 200) < 0.2] = -1e9
    torch.testing.assert_close(*best_and_found(edges, utilities, payoffs, 4))


def test_with_cycles_more_rounds_find_more_and_the_best_is_kept():
    torch.manual_seed(0)
    edges = [*itertools.combinations(range(4), 2)]
    problem = edges, torch.randn(4, 3, 300), torch.randn(6, 3, 3, 300)
    (best, few), (_, many) = best_and_found(*problem, 1), best_and_found(*problem, 8)
    assert (few == best).float().mean() < 0.9 < (many == best).float().mean()


@pytest.mark.parametrize("n_rounds", [1, 5])
def test_the_kernel_finds_what_the_method_does(n_rounds):
    torch.manual_seed(0)
    graph = Graph(5, [(0, 1), (3, 1), (0, 3), (2, 3), (2, 0)])
    problem = torch.randn(5, 3, 200), torch.randn(5, 3, 3, 200), n_rounds
    problem[0][:, 1:][torch.rand(5, 2, 200) < 0.2] = -1e9
    expected = graph.max_plus(*problem)
    assert attach(graph).kernels == ["Graph.max_plus"]
    assert torch.equal(graph.max_plus(*problem), expected)


def dcg(words=""):
    """Online, the team's Q is [[2, 6], [6, -16]]; for the target it is [[28, 29], [29, 14]]."""
    learner = make(f"dcg {words}")
    constant(learner.mac.agent, 1.0, 2.0, 0.0, 1.0, 2.0, -10.0)
    constant(learner.target_mac.agent, 4.0, 3.0, 10.0, 11.0, 11.0, 4.0)
    return learner


@pytest.mark.parametrize(
    ("words", "fields", "taken", "following"),
    [
        ("", {}, -16, 29),  # where each agent by itself would take action 1
        ("", {"actions": [[0, 1]]}, 6, 29),
        ("", {"avail_actions": [[1] * 4, [1, 0, 1, 0]]}, -16, 28),
        ("graph=empty", {}, 2 + 2, 3 + 3),
        ("graph=empty double_q=False", {}, 2 + 2, 4 + 4),
        ("", {"alive": [[1, 0]] * 2, "acts": [[1, 0]] * 2}, 2, 3),
        ("", {"acts": [[1, 0]], "actions": [[0, 0]]}, 1 + 2, 29),  # who waits is at its best
    ],
)
def test_the_value_taken_and_its_target(words, fields, taken, following):
    learner = dcg(words)
    found = metrics(learner, episode(learner, [1.0], "truncated", **{"actions": [[1, 1]]} | fields))
    assert (found["q_taken_mean"], found["target_mean"]) == (taken, 1 + 0.5 * following)
    assert found["loss"] == (taken - 1 - 0.5 * following) ** 2


def controller(words, n_agents=4, n_actions=3):
    spec = EnvSpec(n_agents, (Sensor("obs", (1,)),), ActionSpec((n_actions,)))
    return configure(f"config=dcg {CUE} {words}").settings.mac.build(spec)


@pytest.mark.parametrize(
    ("words", "edges"),
    [
        ("", "01 02 03 12 13 23"),
        ("graph=line", "01 12 23"),
        ("graph=cycle", "01 12 23 30"),
        ("graph=star", "01 02 03"),
        ("graph_edges=[[3,1],[0,2]]", "31 02"),
    ],
)
def test_the_graphs(words, edges):
    graph = controller(words).graph
    ends = zip(graph.senders[: graph.n_edges], graph.receivers, strict=False)
    assert " ".join(f"{i}{j}" for i, j in ends) == edges


def test_the_controller_acts_on_the_values_that_it_learns():
    torch.manual_seed(0)
    mac, outputs = controller("graph=line"), torch.randn(50, 4, 12)
    acts, available = torch.rand(50, 4) < 0.8, torch.ones(50, 4, 3, dtype=torch.bool)
    joint = torch.tensor([*itertools.product(range(3), repeat=4)])
    every = [mac.value(outputs, u.expand(50, -1), acts, acts) for u in joint]
    found = mac.value(outputs, mac.greedy(outputs, available, acts), acts, acts)
    torch.testing.assert_close(found, torch.stack(every).amax(0))


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("mixer=qmix", "takes none"),
        ("common_reward=False", "needs a common reward"),
        ("learner=q_learner", "can't train it"),
        ("graph_edges=[[0,4]]", "seats are 0 to 3"),
        ("graph_edges=[[0,1],[1,0]]", "only once"),
        ("graph_edges=[[1,1]]", "two different seats"),
        ("graph_edges=[[0,1]] graph=line", "not both"),
    ],
)
def test_what_can_not_work_is_refused(words, reason):
    with pytest.raises(ConfigError, match=reason):
        controller(words)


def test_too_many_payoffs_are_refused():
    with pytest.raises(ConfigError, match="351 edges between agents with 36 actions"):
        controller("", n_agents=27, n_actions=36)


def test_it_solves_the_nonmonotonic_game(tmp_path):
    run = Run("config=dcg env=matrix t_max=1000 save_model=False", tmp_path)
    assert run.latest["test_return_mean"] == 8
