"""Trains the tiny checkpoints in ``models/``, and records what each scores."""

import json
import shutil
import tempfile
from pathlib import Path

from marl.cli import main

MODELS = Path(__file__).with_name("models")
EXAMPLES = "tests.release.examples"
TINY = (
    "seed=1 use_cuda=False use_tensorboard=False hidden_dim=4 batch_size_run=2 t_max=200 "
    "test_nepisode=16 lr=0.01"
)
REPLAY = "batch_size=2 buffer_size=3"
CORRIDOR = f"env={EXAMPLES}.own_env:Rendezvous"
SPREAD = "env=marl.envs.spread:Spread env_args.n_agents=2"
RUNS = {
    "old_paths": f"config=qmix {SPREAD} {REPLAY} mixer=marl.nets.mixers.qmix:QMixer "
    "learner=marl.learners.q_learner:QLearner agent=marl.nets.agents:RNNAgent "
    "mixing_embed_dim=2 hypernet_layers=1 save_buffer=False",
    "rmsprop": f"config=vdn {CORRIDOR} {REPLAY} optimizer=rmsprop prioritised_replay=True "
    f"mixer={EXAMPLES}.own_mixer:SharesMixer",
    "poca": f"config=poca {CORRIDOR} critic_hidden_dim=4 rollout_steps=40 use_rnn=False",
    "masac": f"config=masac {SPREAD} env_args.continuous_actions=True {REPLAY} use_rnn=False "
    "critic_hidden_dim=4 prefill_steps=20 updates_per_step=0.1 save_buffer=False",
    "rode": f"config=rode {CORRIDOR} {REPLAY} role_action_spaces_update_start=80 n_role_clusters=2 "
    "action_latent_dim=2 state_latent_dim=2 mixing_embed_dim=2 hypernet_layers=1 use_rnn=False",
}


def final_return(words, results):
    assert main(["with", *words.split(), f"local_results_path={results}"]) == 0
    (record,) = results.glob("sacred/*/run.json")
    return json.loads(record.read_text(encoding="utf-8"))["result"]


def make(name, scratch):
    final_return(f"{TINY} {RUNS[name]}", scratch / "train")
    last = max(scratch.glob("train/models/*/*"), key=lambda step: int(step.name))
    manifest = shutil.copytree(last, MODELS / name / last.name) / "checkpoint.json"
    stated = json.loads(manifest.read_text(encoding="utf-8"))
    stated["config"]["local_results_path"] = "results"
    manifest.write_text(json.dumps(stated) + "\n", encoding="utf-8")
    return final_return(f"checkpoint_path={MODELS / name} evaluate=True", scratch / "test")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        returns = {name: make(name, Path(scratch, name)) for name in RUNS}
    (MODELS / "returns.json").write_text(json.dumps(returns, indent=1) + "\n", encoding="utf-8")
