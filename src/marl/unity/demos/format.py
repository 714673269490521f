"""The bytes of a ``.demo`` file: a header, from byte 33 a behaviour, then one agent's rows.

Each is a protobuf message after its length. Unity's fields can't say which agents played together,
or when. Ours, numbered from 1001, do; ML-Agents skips them, as protobuf does any unknown field.
"""

import io
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from google.protobuf import descriptor_pb2, message_factory, proto
from google.protobuf.message import DecodeError
from mlagents_envs.communicator_objects import demonstration_meta_pb2

from marl.core.errors import MarlError
from marl.unity import wire

BEHAVIOUR_AT = 33
VERSIONS = (0, 1)
MAX_FILES = 10_000
MAX_BYTES = 10**9  # of all the files that are read together
MAX_ROWS = 5_000_000
MAX_UNPACKED_BYTES = 4 * 10**9  # a kilobyte of PNG can unpack to a megabyte
MAX_TEAM = 1024


class DemoError(MarlError):
    """A recording is missing, damaged, too large, or made for other agents."""


def _declare(name: str, **fields: tuple[int, str]) -> Any:
    """A message's class. Each field has a number, and a plain type or one of Unity's messages."""
    file = descriptor_pb2.FileDescriptorProto(name=f"marl/{name}.proto", syntax="proto3")
    message = file.message_type.add(name=name)
    for key, (number, kind) in fields.items():
        field = message.field.add(name=key, number=number)
        field.label = field.LABEL_REPEATED if kind.endswith("[]") else field.LABEL_OPTIONAL
        if (kind := kind.removesuffix("[]")).endswith("Proto"):
            known = wire.POOL.FindMessageTypeByName(f"communicator_objects.{kind}")
            field.type, field.type_name = field.TYPE_MESSAGE, f".{known.full_name}"
            if known.file.name not in file.dependency:
                file.dependency.append(known.file.name)
        else:
            field.type = field.Type.Value(f"TYPE_{kind.upper()}")
    wire.POOL.Add(file)
    return message_factory.GetMessageClass(wire.POOL.FindMessageTypeByName(name))


Header = demonstration_meta_pb2.DemonstrationMetaProto
Brain = _declare(  # BrainParametersProto, and the file's place in a team's recording
    "Brain",
    old_sizes=(3, "int32[]"),
    old_is_continuous=(6, "bool"),
    brain_name=(7, "string"),
    action_spec=(9, "ActionSpecProto"),
    recording=(1001, "bytes"),  # the same in all of a team's files
    n_files=(1002, "uint32"),
    n_seats=(1003, "uint32"),
    seat=(1004, "uint32"),
)
Row = _declare(  # AgentInfoActionPairProto, and what the whole team had at that step
    "Row",
    agent_info=(1, "AgentInfoProto"),
    action_info=(2, "AgentActionProto"),
    episode=(1001, "uint32"),
    step=(1002, "uint32"),
    dead=(1003, "bool"),  # tells a death from the team's ending
    rewards=(1004, "float[]"),  # the team's and then each seat's, since the team's last step
    state=(1005, "ObservationProto[]"),
)


def framed(message: Any) -> bytes:
    file = io.BytesIO()
    proto.serialize_length_prefixed(message, file)
    return file.getvalue()


def write(file: BinaryIO, header: Any, brain: Any, rows: Iterable[bytes]) -> None:
    """``rows`` are ``framed``."""
    start = framed(header)
    assert len(start) <= BEHAVIOUR_AT
    file.write(start.ljust(BEHAVIOUR_AT, b"\0") + framed(brain))
    file.writelines(rows)


def read(data: bytes) -> tuple[Any, Any, Iterator[Any]]:
    """The header, the behaviour, and as many rows as the header counts. ValueError if damaged."""
    file = io.BytesIO(data)
    header = _next(Header, file, "its header")
    if header.api_version not in VERSIONS:
        raise ValueError(f"its format has version {header.api_version}, and only 0 and 1 are known")
    if file.tell() > BEHAVIOUR_AT:
        raise ValueError("its header is too long")
    if (n_rows := header.number_steps) < 1:
        raise ValueError("its header counts no steps, as when Unity never closed the recording")
    file.seek(BEHAVIOUR_AT)
    brain = _next(Brain, file, "its behaviour")
    return header, brain, (_next(Row, file, f"step {n + 1} of {n_rows}") for n in range(n_rows))


def _next(kind: Any, file: io.BytesIO, what: str) -> Any:
    try:
        message = proto.parse_length_prefixed(kind, file)
    except (DecodeError, ValueError, OverflowError) as error:
        raise ValueError(f"{what} is damaged or cut short") from error
    if message is None:
        raise ValueError(f"it ends before {what}")
    return message
