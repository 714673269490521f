"""The helper that compiles on a spare core. It is a real process, with a cache of its own."""

import os
import subprocess
import sys

from marl.accel.cpu import ahead

RUN = """
import threading
from marl.accel.cpu import ahead
ahead.given_cores = lambda: 2
ahead.start()
helpers = [thread for thread in threading.enumerate() if thread.daemon]
for thread in helpers:
    thread.join()

from marl import Clock
from marl.accel.cpu import dense, gru_kernel
from tests.learners.test_every_preset import next_batch
from tests.running import CHAOS, parts_of

with parts_of(f"config=ippo {CHAOS} use_rnn=True") as parts:
    parts.learner.learn(next_batch(parts, Clock()), Clock())
kernels = dense._forward, dense._backward
kernels += gru_kernel.order_of, gru_kernel.forward, gru_kernel.backward
read = [len(k.stats.cache_hits) == 1 and not k.stats.cache_misses for k in kernels]
print(len(helpers), all(read), ahead._mark().exists())
"""


def test_an_update_finds_its_networks_kernels_compiled(tmp_path):
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "OMP_NUM_THREADS": "2"}
    ended = subprocess.run([sys.executable, "-c", RUN], env=variables, capture_output=True)
    assert ended.stdout.split()[-3:] == [b"1", b"True", b"True"], ended.stderr.decode()


def test_none_is_started_on_one_core_or_once_the_work_is_done(tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(ahead, "_launch", lambda: started.append(True))
    monkeypatch.setattr(ahead, "cache_folder", lambda _: str(tmp_path))
    monkeypatch.setattr(ahead, "given_cores", lambda: 2)

    def starts(threads):
        started.clear()
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        ahead.start.__wrapped__()
        return any(started)

    assert starts("2") and not starts("1")
    ahead._mark().touch()
    assert not starts("2")
