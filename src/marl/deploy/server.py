"""A player behind HTTP and JSON. It keeps nothing between requests."""

import ipaddress
import json
import logging
import secrets
import socket
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from marl.checkpoints.inputs import InputError
from marl.core.errors import ConfigError
from marl.core.optional import require
from marl.core.specs import EnvSpec
from marl.deploy.protocol import MAX_BODY_BYTES, Player, encode, read_actions, read_turn

logger = logging.getLogger(__name__)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_exposure(host: str, token: str | None) -> None:
    if token is None and not is_loopback(host):
        raise ConfigError(
            f"Other machines could reach '{host}', so it needs a token: add --token-file FILE."
        )


def make_app(player: Player, spec: EnvSpec | None, token: str | None = None) -> Any:
    """``spec`` is None for a player that takes any game."""
    fastapi = require("fastapi", "serve")
    refusal = fastapi.HTTPException

    async def admit(request: fastapi.Request) -> None:  # type: ignore[name-defined]
        if token is not None:
            offered = request.headers.get("authorization", "").encode()
            if not secrets.compare_digest(offered, f"Bearer {token}".encode()):
                challenge = {"WWW-Authenticate": "Bearer"}
                raise refusal(401, "Send the header 'Authorization: Bearer TOKEN'.", challenge)
        elif not is_loopback(_host_name(request.headers.get("host", "localhost"))):
            # A web page can point a name of its own at this machine.
            raise refusal(403, "Without a token, call this server as localhost or 127.0.0.1.")

    app = fastapi.FastAPI(openapi_url=None, dependencies=[fastapi.Depends(admit)])

    @app.get("/spec")
    async def describe() -> Any:
        return {"spec": spec and spec.to_dict(), "max_body_bytes": MAX_BODY_BYTES}

    # Not in a thread: turns are taken one at a time, so a user's function needs no lock.
    @app.post("/act")
    async def act(request: fastapi.Request) -> Any:  # type: ignore[name-defined]
        asked = await _read_json(request, refusal)
        try:
            turn = read_turn(asked, spec)
            reply = player(turn)
        except InputError as error:
            raise refusal(422, _printable(error)) from None
        except Exception as error:
            logger.exception("The policy failed.")
            raise refusal(500, f"The policy failed with {type(error).__name__}.") from None
        try:
            body = encode({**read_actions(reply, turn)._asdict(), "memory": reply.get("memory")})
        except (ValueError, TypeError) as error:
            raise refusal(500, f"The policy's reply is faulty: {_printable(error)}") from None
        return fastapi.Response(body, media_type="application/json")

    return app


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ConfigError(f"Can't listen on {host}, port {port}: {error}.") from error
    # Connections inherit this. Without it, each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(app: Any) -> Any:
    """Its ``run([listener])`` serves until Ctrl-C."""
    uvicorn = require("uvicorn", "serve")
    config = uvicorn.Config(app, log_level="warning", lifespan="off", timeout_graceful_shutdown=2)
    return uvicorn.Server(config)


async def _read_json(request: Any, refusal: Callable[[int, str], Exception]) -> Any:
    too_large = refusal(413, f"The body is larger than {MAX_BODY_BYTES:,} bytes.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body, more = bytearray(), True
    while more:  # a client that hangs up ends it too
        message = await request.receive()
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise refusal(400, f"The body is not JSON: {error}.") from None


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _printable(error: Exception) -> str:
    """JSON may hold half of a surrogate pair, which UTF-8 can't."""
    return str(error).encode(errors="backslashreplace").decode()
