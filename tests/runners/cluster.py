"""Ray trials, each run as ``python -m tests.runners.cluster NAME FOLDER``.

They refuse to run outside a network namespace that has only loopback: see ``isolated``.
"""

import json
import logging
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

from marl.learners.feeds.replay import ReplayFeed
from marl.processes.guard import Family
from tests.runners.faulty import FAULTY, LEARN, assert_nothing_left, noted
from tests.running import QUIET, ROOT, Run, command
from tests.waiting import eventually, gone

# With process ids of its own too, nothing in it can outlive the trial.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
HEAD = "127.0.0.1:6379"  # every port is free in a new namespace
RAY = "from ray.scripts.scripts import main; main()"
# A head would look for the clouds' metadata addresses.
RAY_HEAD = f"from marl.runners.cluster import private_start\nwith private_start(): {RAY}"
# Or Ray would take a busy machine for a broken one.
PATIENT = {
    "RAY_raylet_start_wait_time_s": "600",
    "RAY_worker_register_timeout_seconds": "600",
    "RAY_agent_register_timeout_ms": "600000",
    "RAY_gcs_rpc_server_connect_timeout_s": "600",
    "RAY_health_check_timeout_ms": "120000",
    "RAY_memory_monitor_refresh_ms": "0",
}


def isolated(trial, folder):
    """What the trial returns, and what it prints."""
    up = [*UNSHARE, "sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"]
    try:
        subprocess.run([*up, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("Ray runs only in a network namespace, which can't be made here")
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        own = {"RAY_TMPDIR": scratch, "HOME": scratch, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        done = subprocess.run(
            [*up, sys.executable, "-m", __name__, trial.__name__, folder],
            cwd=ROOT,
            env=os.environ | PATIENT | own,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=1800,
        )
    assert done.returncode == 0, done.stdout
    return json.loads((folder / "result.json").read_text(encoding="utf-8")), done.stdout


def start_node(name, *flags):
    """A Ray node with a host name of its own."""
    named = ["unshare", "--uts", "sh", "-c", f'hostname {name} && exec "$@"', "sh"]
    words = ["start", "--block", "--disable-usage-stats", "--object-store-memory=100000000", *flags]
    program = RAY_HEAD if "--head" in flags else RAY
    return subprocess.Popen([*named, sys.executable, "-c", program, *words], start_new_session=True)


def is_listening(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def on_this_machine(folder):
    """A run that starts its own Ray, and is killed while its actor is frozen."""
    faults = "env_args.faults=[freeze] env_args.chance=0.05 env_args.only_in=actor"
    words = f"{LEARN} {FAULTY} {faults} env_args.folder={folder} env_args.litter=True {QUIET}"
    words += f" runner=ray n_actors=1 batch_size_run=1 local_results_path={folder}"
    with subprocess.Popen(command(f"with {words}")) as learner:
        eventually(lambda: learner.poll() or noted(folder, "fault"))
        listening = {c.laddr.ip for c in psutil.net_connections() if c.status == "LISTEN"}
        family = psutil.Process(learner.pid).children(recursive=True)
        commands = [" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"])]
        learner.kill()
    eventually(lambda: all(gone(process.pid) for process in family), seconds=10)
    return {"listening": sorted(listening), "commands": commands}


def losing_and_gaining_a_node(folder):
    """The run is held up as needed, so that it ends only once the new node has delivered."""
    start_node("head", "--head", "--num-cpus=1", "--include-dashboard=False")
    eventually(lambda: is_listening(HEAD))
    nodes = [start_node("first", f"--address={HEAD}", "--num-cpus=1")]
    store, delivered = ReplayFeed.store, Counter()  # by actor, since the latest node came

    def both_play():
        return min(delivered[0], delivered[1]) > 3  # more than a lost actor can have queued

    def store_and_meddle(feed, collected):
        # Not so for the second: an actor whose queue is full is missed only once it is asked again.
        eventually(lambda: any(host.startswith("first") for host in noted(folder, "host")), 600)
        delivered.update(episode.slot for episode in collected.episodes)
        if not both_play():
            time.sleep(1)
        elif len(nodes) == 1:
            Family(nodes[0].pid).end()
            delivered.clear()
            nodes.append(start_node("second", f"--address={HEAD}", "--num-cpus=1"))
        return store(feed, collected)

    ReplayFeed.store = store_and_meddle
    run = Run(
        f"{LEARN} {FAULTY} env_args.folder={folder} runner=ray ray_address={HEAD} n_actors=2 "
        "batch_size_run=1 t_max=2000",
        folder / "results",
    )
    assert_nothing_left(folder)
    hosts = {host.rpartition("-")[0] for host in noted(folder, "host")}
    return {"hosts": sorted(hosts), "both_play": both_play(), **run.latest}


if __name__ == "__main__":
    up = [name for name, interface in psutil.net_if_stats().items() if interface.isup]
    assert up == ["lo"], "Ray must not be able to reach anything"
    logging.basicConfig(format="%(message)s")
    folder = Path(sys.argv[2])
    result = globals()[sys.argv[1]](folder)
    (folder / "result.json").write_text(json.dumps(result), encoding="utf-8")
