"""A policy server, as a player."""

import http.client
import json
import socket
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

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
            parts = urlsplit(url)
            if not parts.hostname or "@" in parts.netloc or parts.query or not url.isascii():
                raise ValueError
            secure = parts.scheme == "https"
            kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
            self._connection = kind(
                parts.hostname, parts.port or kind.default_port, timeout=timeout
            )
        except (ValueError, http.client.InvalidURL):
            raise ConfigError(
                "A server's address has the form http://HOST:PORT. Tokens go in --token-file."
            ) from None
        self._path, self._timeout = f"{parts.path.rstrip('/')}/act", timeout
        self._headers = {"Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def __call__(self, turn: Turn) -> Reply:
        try:
            status, body = self._exchange(write_turn(turn))
        except (OSError, http.client.HTTPException) as error:
            self.close()
            if isinstance(error, TimeoutError):
                raise CommunicationError(f"no reply within {self._timeout:g} s") from error
            raise CommunicationError(f"{type(error).__name__}: {str(error)[:200]}") from error
        if len(body) > MAX_BODY_BYTES:
            self.close()
            raise CommunicationError(f"the reply is over {MAX_BODY_BYTES:,} bytes", final=True)
        if status != 200:
            passing = status >= 500 or status in (408, 429)
            said = body[:400].decode(errors="replace")
            raise CommunicationError(f"HTTP {status}: {said}", final=not passing)
        try:
            return json.loads(body)
        except (ValueError, RecursionError) as error:
            raise CommunicationError(f"the reply is not JSON: {error}") from error

    def close(self) -> None:
        self._connection.close()

    def _exchange(self, request: bytes) -> tuple[int, bytes]:
        if self._connection.sock is not None:
            # Servers hang up on idle connections, as while the other side thinks. That is no fault.
            try:
                return self._post(request)
            except ConnectionError:
                self.close()
        self._connection.connect()
        return self._post(request)

    def _post(self, request: bytes) -> tuple[int, bytes]:
        """A socket's time-out starts afresh with each byte, so a timer bounds the whole reply."""
        line, late = self._connection.sock, threading.Event()

        def hang_up() -> None:
            late.set()
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(self._timeout, hang_up)
        timer.start()
        try:
            self._connection.request("POST", self._path, request, self._headers)
            with self._connection.getresponse() as response:
                return response.status, response.read(MAX_BODY_BYTES + 1)
        finally:
            timer.cancel()
            if late.is_set():
                raise TimeoutError
