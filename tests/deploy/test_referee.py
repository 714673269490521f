"""``marl play``, through real servers."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from pettingzoo import make

from marl.checkpoints.policy import load_policy
from marl.cli import main
from marl.config import resolve_env
from marl.deploy import referee
from marl.deploy.players import local_player, play_at_random
from marl.deploy.protocol import MAX_BODY_BYTES
from marl.deploy.server import listen, url_of
from marl.deploy.stage import Stage
from marl.deploy.turn_based import open_turn_based
from tests.deploy.support import play, serving, untrained
from tests.running import CHAOS, Run
from tests.viewing.screen import Clock

GO = ("with", "env=pettingzoo", "env_args.key=classic/go")
SMALL_GO = (*GO, "env_args.kwargs.board_size=5")
HERE = "tests.deploy.test_referee"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(referee, "FIRST_PAUSE", 0.001)


@contextmanager
def server_process(*words, port=0):
    command = [sys.executable, "-m", "marl", "serve", *map(str, words), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


def choices(record):
    return [move["discrete"] for move in record["moves"]]


def test_play_through_serve_gives_the_return_of_an_evaluation(tmp_path):
    run = Run("config=qmix env=skirmish t_max=400 test_nepisode=1 batch_size=4", tmp_path).models
    expected = Run(f"checkpoint_path={run} evaluate=True test_nepisode=20", tmp_path).latest
    with server_process(run) as url:
        records = play(tmp_path, url, "with", f"checkpoint_path={run}", "--games", 20)
    returns = [record["return"] for record in records]
    assert np.mean(returns) == pytest.approx(expected["test_return_mean"], abs=1e-6)
    assert np.std(returns) == pytest.approx(expected["test_return_std"], abs=1e-6)
    assert expected["test_return_std"] > 0.1
    assert np.mean([len(r["moves"]) for r in records]) == pytest.approx(
        expected["test_ep_length_mean"]
    )
    assert list(map(choices, play(tmp_path, run, "--games", 20))) == list(map(choices, records))


@pytest.mark.parametrize("words", ["config=mappo env_args.actions=mixed", "config=rode"])
def test_so_do_teams_that_die_wait_and_see_images(tmp_path, words):
    words += f" {CHAOS} env_args.rich=True reward_scalarisation=mean t_max=0"
    run = Run(words, tmp_path)
    with serving(local_player(str(run.models)), load_policy(run.models).spec) as url:
        records = play(tmp_path, url, "with", f"checkpoint_path={run.models}", "--games", 32)
    returns = [record["return"] for record in records]
    evaluation = Run(f"checkpoint_path={run.models} evaluate=True", tmp_path)
    assert np.mean(returns) == pytest.approx(evaluation.latest["test_return_mean"], abs=1e-5)


def test_in_cross_play_each_seat_follows_its_own_team_and_sees_only_its_own(tmp_path):
    teams = [untrained(tmp_path / f"{n}", "config=qmix env=skirmish", seed=n) for n in (0, 1)]
    guest, turns = local_player(str(teams[1])), []
    with serving(lambda turn: turns.append(turn) or guest(turn)) as url:
        (record,) = play(tmp_path, teams[0], url, teams[0])
    assert record["endpoints"] == {"0": str(teams[0] / "0"), "1": url, "2": str(teams[0] / "0")}
    assert all(t.obs["obs"].any(1).tolist() == t.acts.tolist() == [0, 1, 0] for t in turns)

    stage, policies = Stage.of(guest.checkpoint), [load_policy(team) for team in teams]
    with stage.open() as env:
        rows, total, disagreed = env.reset(stage.seeds()), 0.0, False
        while not rows.n_ended:
            seen = [rows.view[name][0] for name in ("obs", "avail_actions")]
            host, other = (p.act(*seen, alive=rows.view["alive"][0]) for p in policies)
            disagreed |= host.discrete[1] != other.discrete[1]
            host.discrete[1] = other.discrete[1]
            rows = env.step(type(host)(*(part[None] for part in host)))
            total += float(rows.team_reward[0])
    assert disagreed and record["return"] == total > 0


def test_a_unity_scene_of_many_areas_is_refereed_a_game_at_a_time(tmp_path):
    records = play(tmp_path, "random", "with", "env=unity", "env_args.num_areas=3", "--games", 3)
    assert [record["reason"] for record in records] == ["finished"] * 3
    assert all(len(record["moves"][0]["seats"]) == 3 < len(record["moves"]) for record in records)


def hasty(turn):
    """Random Go that passes now and then, so that a game takes some hundred moves."""
    passes = np.random.default_rng([turn.seed, 1]).random() < 0.1
    return {"discrete": [[361]]} if passes else play_at_random(turn)


def test_two_servers_finish_games_of_go_on_the_full_board(tmp_path):
    with serving(hasty) as black, serving(hasty) as white:
        records = play(tmp_path, black, white, *GO, "--games", 2)
    assert choices(records[0]) != choices(records[1])
    for record in records:
        assert (record["reason"], record["at_fault"]) == ("finished", [])
        assert record["endpoints"] == {"black_0": black, "white_0": white}
        go = make("aec", "classic/go", board_size=19)
        go.reset()
        for step, move in enumerate(record["moves"]):
            assert (move["step"], move["seats"]) == (step, [go.agent_selection])
            assert move.get("pass", False) == (move["discrete"] == [[361]])
            assert move["latency"] > 0 and (move["retries"], move["rejected"]) == (0, [])
            go.step(move["discrete"][0][0])
        assert choices(record)[-2:] == [[[361]]] * 2 and all(go.terminations.values())
        assert record["returns"] == go.rewards and sorted(go.rewards.values()) == [-1, 1]
        times = [record["started"], *(move["time"] for move in record["moves"]), record["ended"]]
        assert sorted(times, key=datetime.fromisoformat) == times


def test_a_game_ends_at_the_move_limit_and_the_next_starts_afresh(tmp_path):
    for words in (GO, ("with", "env=skirmish")):
        records = play(tmp_path, "random", *words, "--games", 2, "--max-moves", 4)
        assert [(r["reason"], len(r["moves"])) for r in records] == [("move_limit", 4)] * 2


hook = None


def hooked(turn):
    """A player in the referee's process, which lets a test act between two moves."""
    return hook(turn) or play_at_random(turn)


def test_a_server_restarted_mid_game_changes_nothing_but_the_retries(tmp_path, monkeypatch):
    with ExitStack() as first, ExitStack() as second:
        url, turns = first.enter_context(server_process("random")), []

        def crash_at_the_third(turn):
            turns.append(turn)
            if len(turns) == 3:
                first.close()

        def restart_at_the_second(seconds):
            pauses.append(seconds)
            if len(pauses) == 2:
                second.enter_context(server_process("random", port=url.rpartition(":")[2]))

        pauses = []
        monkeypatch.setattr(f"{HERE}.hook", crash_at_the_third)
        monkeypatch.setattr(referee, "sleep", restart_at_the_second)
        (record,) = play(tmp_path, f"{HERE}:hooked", url, *SMALL_GO)
    assert record["reason"] == "finished" and pauses == [0.001, 0.002]
    assert {move["step"]: move["retries"] for move in record["moves"] if move["retries"]} == {5: 2}
    assert all("ConnectionRefusedError" in error for error in record["moves"][5]["errors"])
    assert choices(record) == choices(play(tmp_path, "random", *SMALL_GO)[0])


def test_a_silent_server_forfeits_after_bounded_attempts(tmp_path):
    with listen("127.0.0.1", 0) as silent:
        flags = ("--timeout", 0.05, "--reconnects", 2, "--games", 2)
        records = play(tmp_path, "random", url_of(silent), *SMALL_GO, *flags, code=3)
    for record in records:
        assert (record["reason"], record["at_fault"]) == ("communication_error", ["white_0"])
        assert record["detail"] == "no reply within 0.05 s"
        answered, unanswered = record["moves"]
        assert answered["discrete"] and unanswered["discrete"] is None
        assert (unanswered["retries"], len(unanswered["errors"])) == (2, 3)


@contextmanager
def raw_server(answer):
    """Calls ``answer`` with each connection, once a request has begun to arrive on it."""

    def accept():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as line:
                    if not line.recv(1 << 20):
                        return
                    answer(line)
                    line.shutdown(socket.SHUT_WR)
                    while line.recv(1 << 20):
                        pass

    with listen("127.0.0.1", 0) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield url_of(listener)
        socket.create_connection(listener.getsockname()).close()


def reply_with(body, status=200):
    head = f"HTTP/1.1 {status} X\r\nContent-Length: {len(body)}\r\n\r\n"
    return lambda line: line.sendall((head + body).encode())


def test_a_reply_that_trickles_for_ever_times_out(tmp_path):
    def trickle(line):
        line.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n")
        while not threading.Event().wait(0.01):
            line.sendall(b" ")

    with raw_server(trickle) as url:
        (record,) = play(tmp_path, url, *SMALL_GO, "--timeout", 0.2, "--reconnects", 0, code=3)
    assert record["detail"] == "no reply within 0.2 s"


def test_a_reply_that_is_too_long_is_not_asked_for_again(tmp_path):
    with raw_server(reply_with(" " * (MAX_BODY_BYTES + 1))) as url:
        (record,) = play(tmp_path, url, *SMALL_GO, code=3)
    assert "is over" in record["detail"] and record["moves"][0]["retries"] == 0


def test_no_proxy_and_no_redirect_is_followed(tmp_path, monkeypatch):
    with raw_server(reply_with('{"discrete": [[25]]}')) as other:
        monkeypatch.setenv("http_proxy", other)
        monkeypatch.setenv("no_proxy", "")
        with raw_server(reply_with("", f"307 X\r\nLocation: {other}/act\r\nNote:")) as url:
            (record,) = play(tmp_path, url, *SMALL_GO, code=3)
    assert record["detail"].startswith("HTTP 307")


def test_a_server_may_hang_up_between_moves(tmp_path):
    with raw_server(reply_with('{"discrete": [[25]]}')) as url:
        (record,) = play(tmp_path, url, *SMALL_GO, "--reconnects", 0)
    assert [(move["pass"], move["retries"]) for move in record["moves"]] == [(True, 0)] * 2


@pytest.mark.parametrize(
    ("body", "status", "reason", "retries", "detail"),
    [
        ("<html>", 200, "communication_error", 5, "not JSON"),
        ("busy", 503, "communication_error", 5, "HTTP 503: busy"),
        ("\x1b[2J", 422, "communication_error", 0, "HTTP 422"),
        ("[]", 200, "retries_exhausted", 3, "must map"),
        ('{"discrete": [[NaN]]}', 200, "retries_exhausted", 3, "NaN"),
        ('{"discrete": [[1.5]]}', 200, "retries_exhausted", 3, "whole numbers"),
        ('{"discrete": [[1]], "memory": NaN}', 200, "retries_exhausted", 3, "'memory'"),
        ('{"discrete": [[-1]]}', 200, "repeated_rejected_move", 1, "may not choose -1"),
    ],
)
def test_faulty_replies(tmp_path, capsys, body, status, reason, retries, detail):
    with raw_server(reply_with(body, status)) as url:
        (record,) = play(tmp_path, url, *SMALL_GO, code=3)
    assert (record["reason"], record["moves"][0]["retries"]) == (reason, retries)
    assert detail in record["detail"] and "\x1b" not in capsys.readouterr().out


def test_a_server_that_insists_on_an_illegal_move_forfeits(tmp_path):
    with serving(lambda turn: {"discrete": [[7]]}) as url:
        (record,) = play(tmp_path, url, *GO, code=3)
    assert (record["reason"], record["at_fault"]) == ("repeated_rejected_move", ["white_0"])
    assert choices(record) == [[[7]], None]
    refused = {
        "discrete": [[7]],
        "continuous": [[]],
        "why": "Agent 0 may not choose 7 in branch 0.",
    }
    assert record["moves"][1]["rejected"] == [refused] * 2


def test_an_illegal_move_is_asked_for_again_with_the_rejected_ones_listed(tmp_path):
    def lowest_not_rejected(turn):
        assert [move["discrete"] for move in turn.rejected] == [
            [[n]] for n in range(len(turn.rejected))
        ]
        asked.append(turn.memory)
        return {"discrete": [[len(turn.rejected)]], "memory": len(asked)}

    asked = []
    with serving(lowest_not_rejected) as url:
        (record,) = play(tmp_path, url, *GO, "--retries", 2, code=3)
    assert choices(record) == [[[0]], [[1]], [[2]], None]
    assert [move["retries"] for move in record["moves"]] == [0, 1, 2, 2]
    assert record["reason"] == "retries_exhausted"
    # Each seat gets back its own memory, and only from a reply that was accepted.
    assert asked == [None, None, None, 1, 1, 1, 3, 3, 3]


def test_a_continuous_action_out_of_range_is_illegal(tmp_path, monkeypatch):
    monkeypatch.setattr(f"{HERE}.hook", lambda turn: {"continuous": np.full((3, 1), 1.5)})
    (record,) = play(
        tmp_path, f"{HERE}:hooked", "with", CHAOS, "env_args.actions=continuous", code=3
    )
    assert "outside [-1, 1]" in record["detail"]


@pytest.mark.parametrize(
    ("error", "reason", "code"),
    [(KeyboardInterrupt, "interrupted", 130), (KeyError, "policy_error", 3)],
)
def test_each_record_is_on_disk_as_its_game_ends(tmp_path, monkeypatch, error, reason, code):
    def fail_in_the_second_game(turn):
        if written := (tmp_path / "games.jsonl").read_text():
            assert json.loads(written)["game"] == 0
            raise error

    monkeypatch.setattr(f"{HERE}.hook", fail_in_the_second_game)
    records = play(tmp_path, f"{HERE}:hooked", *SMALL_GO, "--games", 2, code=code)
    assert [record["reason"] for record in records] == ["finished", reason]


class Broken(Clock):
    def step(self, actions):
        observation, outcome = super().step(actions)
        return replace(observation, obs=[[np.nan if self.tick == 2 else 0]]), outcome


def test_a_fault_of_the_environment_is_not_blamed_on_a_player(tmp_path):
    with serving(play_at_random) as url:
        (record,) = play(tmp_path, url, "with", f"env={HERE}:Broken", code=1)
    assert (record["reason"], record["at_fault"], record["return"]) == ("environment_error", [], 2)
    assert "'obs' holds NaN" in record["detail"]


def test_a_token_goes_to_its_own_server_alone(tmp_path):
    (tmp_path / "token").write_text("sixteen-characters\n")
    with serving(play_at_random, token="sixteen-characters") as url:
        token = ("--token-file", url, tmp_path / "token")
        (record,) = play(tmp_path, url, f"{url}/", *SMALL_GO, *token, code=3)
    assert record["at_fault"] == ["white_0"] and "HTTP 401" in record["detail"]
    assert "sixteen" not in json.dumps(record)


def test_a_checkpoint_can_sit_at_a_turn_based_game(tmp_path):
    words = ("env=pettingzoo", "env_args.key=classic/tictactoe")
    spec = open_turn_based(Stage(resolve_env(words))).spec
    run = untrained(tmp_path / "run", "config=iql env=skirmish", spec)
    (record,) = play(tmp_path, run, "random", "with", *words)
    assert record["reason"] == "finished" and sum(record["returns"].values()) == 0

    other = untrained(tmp_path / "other", "config=iql env=skirmish", replace(spec, n_agents=2))
    assert main(["play", str(other), "with", *words, "--output", str(tmp_path / "no")]) == 1


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["random"], "Say what to play"),
        (["random", "random", "with", "env=skirmish"], "2 policies for the seats 0, 1, 2"),
        (["random", *GO, "env_args.action_repeat=2"], "turn-based game takes no"),
        (["http://", *GO], "http://HOST:PORT"),
    ],
)
def test_misuse_is_named_and_writes_nothing(tmp_path, capsys, words, problem):
    assert main(["play", *words, "--output", str(tmp_path / "games.jsonl")]) == 1
    assert problem in capsys.readouterr().err and not list(tmp_path.iterdir())
