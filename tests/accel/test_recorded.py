"""``backend=compile``, as far as it goes without a GPU. torch's tracer is real, and its graphs are
run as they are, since making machine code of one takes a minute."""

import copy
from functools import cache

import pytest
import torch
from torch._dynamo.utils import counters

import marl
from marl.accel import recorded
from marl.core.clock import Clock
from marl.core.collection import Demand
from marl.core.errors import DivergedError, MarlError
from marl.learners import q_learner
from marl.learners.optimiser import Optimiser
from marl.nets.mixers.qmix import QMixer
from tests.learners.test_every_preset import next_batch, ready_batch, words_for
from tests.running import CHAOS, PRESETS, Run, parts_of

SMALL = f"{CHAOS} use_rnn=False hidden_dim=8 test_nepisode=1 test_interval=1e9 backend=compile"
ON_GPU = {"backend": "compile", "env_on_gpu": True}


@pytest.fixture
def graphs(monkeypatch):
    made = []

    def keep(graph, _):
        made.append(graph)
        return graph

    torch.compiler.reset()
    counters.clear()
    monkeypatch.setattr(recorded, "_compiled", cache(lambda f, _: torch.compile(f, backend=keep)))
    return made


def learner_and_batch(variant, precision="float32"):
    with parts_of(f"{words_for(variant)} backend=compile precision={precision}") as parts:
        learn = parts.learner.learn
        batch = ready_batch(parts) if variant.startswith("rode") else next_batch(parts, Clock())
        parts.learner.learn = learn
        return parts.learner, batch


def learned(learner, batch, t_env=0):
    torch.manual_seed(0)
    result = learner.learn(batch, Clock(t_env=t_env))
    return {name: float(value) for name, value in result.metrics.items()}


def test_buckets_are_few_and_waste_little():
    assert [*map(recorded.bucket, (1, 8, 9, 25, 32, 33, 101))] == [1, 8, 10, 28, 32, 40, 112]
    assert len({*map(recorded.bucket, range(1, 1001))}) == 36
    assert all(n <= recorded.bucket(n) < 1.25 * n for n in range(1, 1001))


@pytest.mark.parametrize(
    ("variant", "n_losses"),
    [
        ("qmix batch_size=9 td_lambda=0.5", 1),
        ("qtran use_rnn=False", 1),
        ("pqn use_rnn=False n_minibatches=1 batch_size=9", 1),
        ("dcg use_rnn=False message_rounds=2", 1),
        ("mat use_rnn=False epochs=1 n_minibatches=1", 2),
        ("poca use_rnn=False epochs=1 n_minibatches=1", 2),
        ("pac use_rnn=False epochs=1 n_minibatches=1", 2),
        ("rode use_rnn=False", 1),
        ("happo use_rnn=False batch_size=9", 2),
        ("maddpg reg=0.01 policy_delay=1 batch_size=9 env_args.actions=continuous", 2),
    ],
)
def test_each_loss_is_one_graph_that_computes_what_the_code_does(variant, n_losses, graphs):
    learner, batch = learner_and_batch(variant)
    plain = copy.deepcopy(learner)
    assert "learn" not in vars(plain)
    with pytest.MonkeyPatch.context() as patch:  # noise is drawn by shape, which padding changes
        patch.setattr(torch, "rand_like", lambda x: torch.full_like(x, 0.3))
        for _ in range(2):
            assert learned(learner, batch) == pytest.approx(learned(plain, batch), 2e-3, 1e-4)
    assert len(graphs) == n_losses and not counters["graph_break"]


@pytest.mark.parametrize(
    "variant",
    [
        *(name + " use_rnn=False" * (name not in ("qmix", "poca")) for name in PRESETS),
        "mappo critic_use_rnn=True rollout_steps=40 fragment_steps=3",
    ],
)
def test_an_update_reads_nothing_back_from_the_device(variant, monkeypatch):
    """torch's meta device holds no numbers, so any read of one fails."""
    monkeypatch.setattr(recorded, "_compiled", lambda method, _: method)
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)
    words = f"{variant} n_minibatches=2 epochs=1 optimizer_args.foreach=False"
    learner, batch = learner_and_batch(words)
    learner.to(torch.device("meta"))
    assert all(x.is_meta for x in learner.learn(batch.to("meta"), Clock()).metrics.values())


def test_a_patch_or_a_hook_takes_effect_after_recording(graphs, monkeypatch):
    learner, batch = learner_and_batch("qmix use_rnn=False lr=0")
    first = learned(learner, batch)["q_taken_mean"]
    hook = learner.mixer.register_forward_hook(lambda _, __, value: value + 5)
    assert learned(learner, batch)["q_taken_mean"] == pytest.approx(first + 5, abs=1e-4)
    hook.remove()
    forward = QMixer.forward
    monkeypatch.setattr(QMixer, "forward", lambda *given: forward(*given) + 7)
    assert learned(learner, batch)["q_taken_mean"] == pytest.approx(first + 7, abs=1e-4)
    loss = q_learner.td_loss
    monkeypatch.setattr(q_learner, "td_loss", lambda q, *more, **keys: loss(q + 2, *more, **keys))
    assert learned(learner, batch)["q_taken_mean"] == pytest.approx(first + 9, abs=1e-4)


def test_an_annealed_number_is_followed_without_a_graph_for_each_value(graphs):
    words = "ippo use_rnn=False epochs=1 lr=0 entropy_coef=1 entropy_coef_finish=0 anneal_time=100"
    learner, batch = learner_and_batch(words)
    results = [learned(learner, batch, t_env) for t_env in range(0, 100, 10)]
    rises = [later["pg_loss"] - results[0]["pg_loss"] for later in results]
    assert rises == pytest.approx([i / 10 * results[0]["entropy"] for i in range(10)], abs=1e-4)
    assert len(graphs) <= 3


def test_a_run_makes_few_graphs_and_resumes_exactly(graphs, tmp_path):
    words = f"config=vdn {SMALL} batch_size=4 log_interval=150 t_max=300"
    whole = Run(words, tmp_path)
    assert 0 < len(graphs) <= 4
    half = Run(f"{words} t_max=150", tmp_path)
    resumed = Run(f"checkpoint_path={half.models} t_max=300", tmp_path)
    assert resumed.latest["loss"] == whole.latest["loss"]


def test_a_loss_that_is_not_finite_spares_the_weights_and_is_reported_later(monkeypatch):
    monkeypatch.setattr(recorded, "_compiled", lambda method, _: method)
    learner, batch = learner_and_batch("vdn")
    batch["reward"][0, 0] = torch.nan
    learned(learner, batch)
    batch["reward"][0, 0] = 0
    learned(learner, batch)
    assert all(weight.isfinite().all() for weight in learner.mac.parameters())
    with pytest.raises(DivergedError, match="'loss' is not finite"):
        learner.check()


def test_a_run_that_diverges_between_logs_is_stopped(monkeypatch, tmp_path):
    monkeypatch.setattr(recorded, "_compiled", lambda method, _: method)
    with pytest.raises(DivergedError):
        Run(f"config=vdn {SMALL} batch_size=4 t_max=300 lr=1e30", tmp_path)


def test_bf16_rounds_the_losses_and_leaves_the_weights_whole(monkeypatch):
    monkeypatch.setattr(recorded, "_compiled", lambda method, _: method)
    learner, batch = learner_and_batch("qmix", "bf16")
    exact, rough = learned(copy.deepcopy(learner), batch), learned(learner, batch)
    assert 1e-5 < abs(rough["loss"] / exact["loss"] - 1) < 0.05
    assert {weight.dtype for weight in learner.mac.parameters()} == {torch.float32}


def test_tf32_is_on_for_the_update_alone(monkeypatch):
    seen = []
    monkeypatch.setattr(recorded, "_compiled", lambda method, _: method)
    monkeypatch.setattr(Optimiser, "step", lambda *_: seen.append(_precision()) or 0.0)
    learned(*learner_and_batch("vdn", "tf32"))
    assert seen == ["high"] and _precision() == "highest"


def _precision():
    return torch.get_float32_matmul_precision()


def test_a_precision_that_nothing_would_heed_is_refused():
    with pytest.raises(MarlError, match="needs backend=compile"):
        marl.train(config="vdn", env="two_step", precision="bf16")


def test_a_full_gpu_is_explained(monkeypatch, tmp_path):
    def fail(*_):
        raise torch.OutOfMemoryError("Tried to allocate 2.00 GiB")

    monkeypatch.setattr(Optimiser, "step", fail)
    with pytest.raises(MarlError, match=r"GPU has run out of memory\. Lower .* 2\.00 GiB"):
        Run(f"config=vdn {SMALL} backend=torch batch_size=4 t_max=300", tmp_path)


@pytest.mark.parametrize(
    "words", ["config=qmix use_rnn=True", "config=mappo", "config=mat", "config=rode"]
)
def test_recorded_acting_plays_the_same_episodes_with_the_trained_weights(words, graphs):
    played = []
    for act_on_gpu in (False, True):
        with parts_of(f"{SMALL} {words} batch_size_run=9 act_on_gpu={act_on_gpu}") as parts:
            with torch.no_grad():
                parts.learner.mac.agent.fc2.weight.mul_(-30)
            if not act_on_gpu:  # the other has only its stale copy on the CPU
                parts.runner.sync({})
            episodes = parts.runner.collect(Demand(episodes=12), 10**7).episodes
            played.append([episode.rows["actions"].tolist() for episode in episodes])
    assert played[0] == played[1]
    assert len(graphs) == 1 and not counters["graph_break"]


def test_a_run_with_recorded_acting_resumes_exactly(graphs, tmp_path):
    words = f"config=vdn {SMALL} act_on_gpu=True batch_size=4 log_interval=150 t_max=300"
    whole, half = Run(words, tmp_path), Run(f"{words} t_max=150", tmp_path)
    resumed = Run(f"checkpoint_path={half.models} t_max=300", tmp_path)
    assert resumed.latest["loss"] == whole.latest["loss"]


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({}, "needs backend=compile"),
        ({"backend": "compile", "runner": "async"}, "have no GPU"),
        (ON_GPU, "two_step has its readings in main memory"),
        (ON_GPU | {"act_on_gpu": False}, "needs act_on_gpu"),
        (ON_GPU | {"use_cuda": "auto"}, "use_cuda can't be auto"),
        (ON_GPU | {"env": "smax"}, "compiled=False"),
        (ON_GPU | {"env": "soccer", "self_play": True}, "with one policy"),
    ],
)
def test_acting_on_a_gpu_is_refused_where_it_would_not_happen(keys, why, tmp_path):
    with pytest.raises(MarlError, match=why):
        marl.train(
            "vdn", **{"env": "two_step", "act_on_gpu": True} | keys, local_results_path=tmp_path
        )
