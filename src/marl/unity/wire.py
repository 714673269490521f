"""What both sides of the protocol agree on."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from mlagents_envs.communicator_objects import capabilities_pb2, unity_message_pb2

SERVICE, METHOD = "communicator_objects.UnityToExternalProto", "Exchange"
API_VERSION = "1.5.0"
EDITOR_PORT = 5004
OK, CLOSED = 200, 400
STEP, RESET, QUIT = 0, 1, 2
PNG = 1
FIXED, TRANSLATES, VARIABLE_SIZE = 1, 2, 4  # what a sensor says of each axis
CAPABILITIES = dict.fromkeys(
    capabilities_pb2.UnityRLCapabilitiesProto.DESCRIPTOR.fields_by_name, True
) | {"trainingAnalytics": False}
ANY_SIZE = (("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1))

_RAW_FIELDS = {
    ("FloatData", "data"),
    ("AgentInfoProto", "action_mask"),
    ("AgentActionProto", "continuous_actions"),
}


POOL = descriptor_pool.DescriptorPool()
"""Unity's messages, but with their arrays of floats and flags declared as bytes.

On the wire a packed array and a byte string are the same thing, so NumPy can read and write these
fields whole, and no Python object is made per number.
"""


@cache  # the pool takes each file once
def _add(file: Any) -> None:
    for needed in file.dependencies:
        _add(needed)
    proto = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
    for outer in proto.message_type:
        for message in (outer, *outer.nested_type):
            for field in message.field:
                if (message.name, field.name) in _RAW_FIELDS:
                    field.type, field.label = field.TYPE_BYTES, field.LABEL_OPTIONAL
    POOL.Add(proto)


_add(unity_message_pb2.DESCRIPTOR)
Message: Any = message_factory.GetMessageClass(
    POOL.FindMessageTypeByName(unity_message_pb2.UnityMessageProto.DESCRIPTOR.full_name)
)


def version(text: str) -> tuple[int, ...]:
    """``"2.2.1-exp.1"`` gives ``(2, 2, 1)``."""
    parts = text.split("-")[0].split(".")
    return tuple(int(part) for part in parts if part.isdecimal() and len(part) < 10)


def channels_come_first(package_version: str) -> bool:
    """Whether this release of the C# package lays images out as channel, height, width."""
    return version(package_version) >= (3,)
