import http.client
import json
from contextlib import closing

import numpy as np
import pytest

from marl.checkpoints.policy import load_policy
from marl.cli import main
from marl.core.errors import ConfigError
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.deploy.players import local_player
from marl.deploy.protocol import MAX_BODY_BYTES
from marl.deploy.server import check_exposure, listen
from tests.deploy.support import serving, untrained

SPEC = EnvSpec(2, (Sensor("obs", (3,)),), ActionSpec((4, 2)))
OBS = [[0, 1, 2], [3, 4, 5]]
TOKEN = "sixteen-characters"


def call(url, body=None, path="/act", **headers):
    with closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
        raw = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request("POST" if path == "/act" else "GET", path, raw, headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return untrained(tmp_path_factory.mktemp("run"), "config=qmix env=skirmish", SPEC)


@pytest.fixture(scope="module")
def url(run):
    with serving(local_player(str(run)), SPEC) as url:
        yield url


@pytest.fixture(scope="module")
def random_url():
    with serving(local_player("random")) as url:
        yield url


def test_the_client_holds_the_memory_so_a_request_can_be_repeated(url, run):
    policy, memory, taken = load_policy(run), None, set()
    for obs in np.random.default_rng(0).normal(size=(15, 2, 3)).tolist():
        request = {"obs": obs, "memory": memory}
        status, reply = call(url, request)
        assert (status, reply) == (200, call(url, request)[1])
        assert reply["discrete"] == policy.act(obs).discrete.tolist()
        memory = reply["memory"]
        taken.add(str(reply["discrete"]))
    assert len(taken) > 3


def test_it_says_what_it_takes(url, random_url):
    assert EnvSpec.from_dict(call(url, path="/spec")[1]["spec"]) == SPEC
    assert call(random_url, path="/spec")[1] == {"spec": None, "max_body_bytes": 16_777_216}


@pytest.mark.parametrize(
    ("body", "status", "problem"),
    [
        ("{", 400, "not JSON"),
        (b"\xff\xfe\xfd", 400, "not JSON"),
        ("[" * 5000, 400, "not JSON"),
        ([], 422, "JSON object"),
        ({}, 422, "'obs' is missing"),
        ({"obs": OBS[0]}, 422, "shape [3]; expected [2, 3]"),
        ({"obs": [[0, 1, float("nan")], OBS[1]]}, 422, "NaN"),
        ({"obs": [[0, 1, None], OBS[1]]}, 422, "null"),
        ({"obs": [[0, 1, "two"], OBS[1]]}, 422, "array of numbers"),
        ({"obs": [[0, 1, 10**400], OBS[1]]}, 422, "array of numbers"),
        ({"obs": [[3.4e38] * 3] * 2}, 422, "not finite"),
        ({"obs": OBS, "avail_action": []}, 422, "Did you mean 'avail_actions'"),
        ({"obs": OBS, "\ud800": 1}, 422, "no field"),
        ({"obs": OBS, "alive": [True]}, 422, "'alive' has shape [1]"),
        ({"obs": OBS, "memory": 3}, 422, "last reply"),
        ({"obs": OBS, "memory": {"hidden": [1], "last_action": [1]}}, 422, "memory.hidden"),
        ({"obs": OBS, "actions": {"branches": [4]}}, 422, "does not fit"),
        ({"obs": OBS, "seed": -1}, 422, "'seed'"),
        ({"obs": OBS, "rejected": [1]}, 422, "'rejected'"),
        ({"obs": OBS, "rejected": ""}, 422, "'rejected'"),
        ({"obs": [[0, 1, "2"], OBS[1]]}, 422, "'obs' must be an array of numbers, but holds text"),
        ({"obs": {"obs": [["0", "1", "2"]] * 2}}, 422, "'obs.obs' must be an array of numbers"),
        ({"obs": OBS, "alive": ["1", "0"]}, 422, "'alive' must be an array of numbers"),
        ({"obs": OBS, "": 1, "other": 1}, 422, "no field ''"),
        ({"obs": {"obs": OBS, "obs_rear": OBS}}, 422, "no field 'obs.obs_rear'"),
        ({"obs": OBS, "actions": {"branch": [4, 2]}}, 422, "no field 'actions.branch'"),
        ({"obs": OBS, "rejected": [{"reason": "x"}]}, 422, "no field 'rejected.reason'"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_request_gets_a_clear_refusal(url, body, status, problem):
    got, reply = call(url, body)
    assert got == status and problem in reply["detail"]


def test_a_memory_of_the_right_shape_that_makes_no_sense_is_refused(tmp_path):
    run = untrained(tmp_path, "config=rode env=skirmish", SPEC)
    with serving(local_player(str(run)), SPEC) as url:
        memory = call(url, {"obs": OBS})[1]["memory"] | {"role": [0, 99], "role_timer": [1]}
        status, reply = call(url, {"obs": OBS, "memory": memory})
    assert status == 422 and "can't use 'memory'" in reply["detail"]


def test_a_large_body_is_refused_whether_or_not_it_declares_its_size(url):
    assert call(url, "", **{"Content-Length": str(MAX_BODY_BYTES + 1)})[0] == 413
    status, reply = call(url, iter([b" " * MAX_BODY_BYTES, b"{}"]))
    assert status == 413 and "16,777,216 bytes" in reply["detail"]


def test_the_random_policy_plays_any_game_legally(random_url):
    request = {
        "obs": [[0]],
        "actions": {"branches": [3, 2], "continuous": 1},
        "avail_actions": [[1, 0, 1, 0, 1]],
    }
    replies = [call(random_url, request | {"seed": seed})[1] for seed in [*range(20), 0]]
    assert {tuple(reply["discrete"][0]) for reply in replies} == {(0, 1), (2, 1)}
    numbers = [reply["continuous"][0][0] for reply in replies]
    assert -1 <= min(numbers) < 0 < max(numbers) <= 1 and replies[0] == replies[-1]
    assert call(random_url, {"obs": [[0]], "avail_actions": [[0, 1]]})[1]["discrete"] == [[1]]


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ({"obs": [[0]]}, "Give 'actions'"),
        ({"obs": [0], "avail_actions": [[1]]}, "row per agent"),
        ({"obs": [[0]], "actions": {"branches": [0]}}, "of the form"),
        ({"obs": [[0]], "actions": {"continuous": 10**12}}, "at most 1,000,000"),
    ],
)
def test_the_random_policy_needs_sizes_that_make_sense(random_url, body, problem):
    status, reply = call(random_url, body)
    assert status == 422 and problem in reply["detail"]


def counting(turn):
    count = (turn.memory or 0) + int(turn.obs["obs"].sum())
    return {"discrete": np.array([[12 // count]] * count), "memory": count}


def test_a_function_is_served_by_import_path_and_its_faults_are_survived():
    with serving(local_player("tests.deploy.test_server:counting")) as url:

        def ask(seen, memory):
            return call(url, {"obs": [[seen]], "avail_actions": [[1] * 13], "memory": memory})

        assert ask(0, None) == (500, {"detail": "The policy failed with ZeroDivisionError."})
        assert "'discrete' has shape [2, 1]; expected [1, 1]" in ask(1, 1)[1]["detail"]
        assert ask(3, -2) == (200, {"discrete": [[12]], "continuous": [[]], "memory": 1})


def test_a_token_guards_every_route():
    request = {"obs": [[0]], "avail_actions": [[1]]}
    with serving(local_player("random"), token=TOKEN) as url:
        assert call(url, request)[0] == call(url, path="/spec")[0] == 401
        assert call(url, request, Authorization="Bearer é" + TOKEN)[0] == 401
        assert call(url, request, Authorization=f"Bearer {TOKEN}", Host="game.test")[0] == 200


def test_without_a_token_it_answers_only_to_loopback_names(url):
    assert call(url, {"obs": OBS}, Host="game.test:80")[0] == 403
    assert call(url, {"obs": OBS}, Host="localhost:80")[0] == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.test"])
def test_an_address_beyond_loopback_needs_a_token(host):
    with pytest.raises(ConfigError, match="--token-file"):
        check_exposure(host, None)  # it only reads the name: nothing is bound or looked up
    check_exposure(host, TOKEN)


def test_the_command_names_what_is_wrong_before_it_serves(tmp_path, capsys):
    (tmp_path / "token").write_text("short")
    with listen("127.0.0.1", 0) as taken:
        port = str(taken.getsockname()[1])
        for words, problem in [
            (["random"], f"Can't listen on 127.0.0.1, port {port}"),
            (["random", "--token-file", str(tmp_path / "token")], "16 to 1,000"),
            ([str(tmp_path / "absent")], "does not exist"),
            (["tests.deploy.test_server:OBS"], "must be a function"),
        ]:
            assert main(["serve", *words, "--port", port]) == 1
            assert problem in capsys.readouterr().err
