"""Unary gRPC calls written straight to a socket as HTTP/2 frames (RFC 9113).

The benchmark's player calls through this, since the time that grpcio's client takes would be
counted against whichever trainer is measured. Replies must be under 64 KiB.
"""

import socket
import struct

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RESET, SETTINGS, PING, GO_AWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM, ACK, END_HEADERS = 1, 1, 4
INITIAL_WINDOW_SETTING, DEFAULT_WINDOW, LARGEST_FRAME = 4, 65_535, 16_384
MESSAGE_PREFIX = struct.Struct(">?I")  # compressed, length
FRAME_HEAD = struct.Struct(">IBI")  # 24 bits of length and 8 of kind, flags, stream


class BareCaller:
    """Makes one call at a time. Raises ``ConnectionError`` once the server has left."""

    def __init__(self, connection: socket.socket, path: str) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection, self._incoming = connection, connection.makefile("rb")
        headers = {
            ":method": "POST",
            ":scheme": "http",
            ":path": path,
            ":authority": "localhost",
            "content-type": "application/grpc",
            "te": "trailers",
        }
        self._headers = b"".join(  # as literals, which need no table
            b"\0%c%b%c%b" % (len(name), name.encode(), len(value), value.encode())
            for name, value in headers.items()
        )
        self._stream = -1
        self._initial_window = self._stream_window = self._connection_window = DEFAULT_WINDOW
        self._reply, self._answered = b"", False
        self._outgoing = [PREFACE]
        self._queue(SETTINGS, 0, 0, b"")

    def call(self, request: bytes) -> bytes:
        self._stream += 2
        self._stream_window, self._reply, self._answered = self._initial_window, b"", False
        self._queue(HEADERS, END_HEADERS, self._stream, self._headers)
        body = MESSAGE_PREFIX.pack(False, len(request)) + request
        while body:
            size = min(len(body), LARGEST_FRAME, self._stream_window, self._connection_window)
            if size <= 0:
                self._receive_frame()
                continue
            self._queue(DATA, END_STREAM * (size == len(body)), self._stream, body[:size])
            body = body[size:]
            self._stream_window -= size
            self._connection_window -= size
        while not self._answered:
            self._receive_frame()
        if not self._reply:
            raise ConnectionError("the call failed")
        self._queue(WINDOW_UPDATE, 0, 0, len(self._reply).to_bytes(4))
        return self._reply[MESSAGE_PREFIX.size :]

    def _queue(self, kind: int, flags: int, stream: int, payload: bytes) -> None:
        self._outgoing += FRAME_HEAD.pack(len(payload) << 8 | kind, flags, stream), payload

    def _receive_frame(self) -> None:
        if self._outgoing:
            self._connection.sendall(b"".join(self._outgoing))
            self._outgoing.clear()
        head = self._incoming.read(FRAME_HEAD.size)
        if len(head) < FRAME_HEAD.size:
            raise ConnectionError("the server closed the connection")
        length_and_kind, flags, stream = FRAME_HEAD.unpack(head)
        length, kind = divmod(length_and_kind, 256)
        payload = self._incoming.read(length)
        if kind == DATA:
            self._reply += payload
        elif kind == HEADERS:
            self._answered = bool(flags & END_STREAM)
        elif kind == WINDOW_UPDATE and stream == 0:
            self._connection_window += int.from_bytes(payload)
        elif kind == WINDOW_UPDATE and stream == self._stream:
            self._stream_window += int.from_bytes(payload)
        elif kind == SETTINGS and not flags & ACK:
            settings = dict(struct.iter_unpack(">HI", payload))
            window = settings.get(INITIAL_WINDOW_SETTING, self._initial_window)
            self._stream_window += window - self._initial_window
            self._initial_window = window
            self._queue(SETTINGS, ACK, 0, b"")
        elif kind == PING and not flags & ACK:
            self._queue(PING, ACK, 0, payload)
        elif kind == GO_AWAY or (kind == RESET and stream == self._stream):
            raise ConnectionError("the server ended the call")
