"""A policy server, as a player."""

import asyncio
import json
import ssl
from contextlib import suppress
from pathlib import Path

import httpx

from marl.core.errors import ConfigError, MarlError
from marl.deploy.protocol import MAX_BODY_BYTES, Reply, Turn, write_turn

MIN_TOKEN_LENGTH = 16


class CommunicationError(MarlError):
    """A server gave no reply that can be read. If ``final``, asking again would not help."""

    def __init__(self, problem: str, final: bool = False) -> None:
        super().__init__(problem)
        self.final = final


def read_token(path: Path) -> str:
    """Tokens come in files, since other users of a machine can read its command lines."""
    try:
        with path.open("rb") as file:
            token = file.read(1025).decode("utf-8-sig", "replace").strip()
    except OSError as error:
        raise ConfigError(f"Can't read the token in {path}: {error.strerror}.") from error
    if not MIN_TOKEN_LENGTH <= len(token) <= 1000 or not all("!" <= c <= "~" for c in token):
        raise ConfigError(
            f"{path} must hold one word of {MIN_TOKEN_LENGTH} to 1,000 ASCII characters."
        )
    return token


class RemotePlayer:
    """One attempt per call, over a connection that is kept. It follows no redirect or proxy."""

    def __init__(self, url: str, timeout: float, token: str | None = None) -> None:
        try:
            address = httpx.URL(url)
            is_plain = url.isascii() and not (address.userinfo or address.query)
            if not (is_plain and address.host and 0 <= (address.port or 0) < 2**16):
                raise ValueError
        except (ValueError, httpx.InvalidURL):
            raise ConfigError(
                "A server's address has the form http://HOST:PORT. Tokens go in --token-file."
            ) from None
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        self._client = httpx.AsyncClient(
            base_url=address,
            headers=headers | ({"Authorization": f"Bearer {token}"} if token else {}),
            timeout=None,  # its own starts afresh with each byte, and asyncio's does not
            verify=ssl.create_default_context(),
            trust_env=False,
        )
        self._loop, self._timeout, self._is_open = asyncio.Runner(), timeout, False

    def __call__(self, turn: Turn) -> Reply:
        try:
            status, body = self._loop.run(self._exchange(write_turn(turn)))
        except TimeoutError as error:
            raise CommunicationError(f"no reply within {self._timeout:g} s") from error
        except (httpx.HTTPError, OSError) as error:
            raise CommunicationError(_first_cause(error)) from error
        if status != 200:
            passing = status >= 500 or status in (408, 429)
            said = body[:400].decode(errors="replace")
            raise CommunicationError(f"HTTP {status}: {said}", final=not passing)
        try:
            return json.loads(body)
        except (ValueError, RecursionError) as error:
            raise CommunicationError(f"the reply is not JSON: {error}") from error

    def close(self) -> None:
        with self._loop:
            self._loop.run(self._client.aclose())

    async def _exchange(self, request: bytes) -> tuple[int, bytes]:
        was_open, self._is_open = self._is_open, False
        if was_open:
            # Servers hang up on idle connections, as while the other side thinks. That is no fault.
            with suppress(httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError):
                return await self._post(request)
        return await self._post(request)

    async def _post(self, request: bytes) -> tuple[int, bytes]:
        body = bytearray()
        async with (
            asyncio.timeout(self._timeout),
            self._client.stream("POST", "act", content=request) as response,
        ):
            async for piece in response.aiter_raw():
                body += piece
                if len(body) > MAX_BODY_BYTES:
                    problem = f"the reply is over {MAX_BODY_BYTES:,} bytes"
                    raise CommunicationError(problem, final=True)
        self._is_open = True
        return response.status_code, bytes(body)


def _first_cause(error: BaseException) -> str:
    """httpx's own error says only that it could not connect."""
    cause = error.__cause__ or error.__context__
    return _first_cause(cause) if cause else f"{type(error).__name__}: {str(error)[:200]}"
