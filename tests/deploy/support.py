"""Checkpoints and servers for tests. Every server listens on loopback, on a port the OS chose."""

import json
import shlex
import threading
from contextlib import contextmanager

import torch

from marl.checkpoints.store import CheckpointStore
from marl.cli import main
from marl.config import resolve
from marl.deploy import server
from marl.envs.contract import EnvContext
from marl.envs.factory import make_env


def untrained(folder, words, spec=None, steps=((0, None),), seed=0, prepare=None):
    """A model folder with new weights at each (t_env, test return) of ``steps``.

    They are enlarged, so that actions depend on the inputs and not just on the biases.
    """
    config = resolve(shlex.split(f"seed=1 {words}"))
    if spec is None:
        with make_env(config.settings.env, EnvContext()) as env:
            spec = env.spec
    store = CheckpointStore(folder, config.values, spec)
    for t_env, test_return in steps:
        torch.manual_seed(seed + t_env)
        mac = config.settings.mac.build(spec).requires_grad_(False)
        for name, weight in mac.named_parameters():
            if "weight" in name and "encoder" not in name:
                weight *= 10 if "fc1" in name else 2
        if prepare:
            prepare(mac)
        store.save(t_env, test_return, {"learner": {"mac": mac.state_dict()}})
    return folder


@contextmanager
def serving(player, spec=None, token=None):
    """The real server, in a thread. Yields its URL."""
    running = server.make_server(server.make_app(player, spec, token))
    with server.listen("127.0.0.1", 0) as listener:
        url = server.url_of(listener)
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        try:
            yield url
        finally:
            running.should_exit = True
            thread.join()


def play(folder, *words, code=0):
    """The records of ``marl play WORDS``."""
    file = folder / "games.jsonl"
    file.unlink(missing_ok=True)
    assert main(["play", *map(str, words), "--output", str(file)]) == code
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
