"""Recordings as Unity writes them, made with ML-Agents' own message classes."""

import io

from google.protobuf import proto
from google.protobuf.json_format import ParseDict

import marl.unity  # noqa: F401  (the classes below import only after it)

# isort: split
from mlagents_envs.communicator_objects.agent_info_action_pair_pb2 import AgentInfoActionPairProto
from mlagents_envs.communicator_objects.brain_parameters_pb2 import BrainParametersProto
from mlagents_envs.communicator_objects.demonstration_meta_pb2 import DemonstrationMetaProto

from tests.unity.support import vector

THREE = {"action_spec": {"discrete_branch_sizes": [3]}}


def row(*observations, action=None, **fields):
    seen = [vector(x) if isinstance(x, int | float) else x for x in observations]
    action = {"discrete_actions": [1]} if action is None else action
    return {"agent_info": {"id": 7, "observations": seen, **fields}, "action_info": action}


def demo(path, rows, brain=THREE, **header):
    file = io.BytesIO()
    header = DemonstrationMetaProto(**{"api_version": 1, "number_steps": len(rows), **header})
    proto.serialize_length_prefixed(header, file)
    file.seek(33)
    proto.serialize_length_prefixed(BrainParametersProto(**{"brain_name": "Walk", **brain}), file)
    for fields in rows:
        proto.serialize_length_prefixed(ParseDict(fields, AgentInfoActionPairProto()), file)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(file.getvalue() + header.SerializeToString())  # Unity leaves it there too
    return path


def parsed(path):
    """The header, the behaviour and the rows, as ML-Agents' classes see them."""
    file = io.BytesIO(path.read_bytes())
    header = proto.parse_length_prefixed(DemonstrationMetaProto, file)
    file.seek(33)
    brain = proto.parse_length_prefixed(BrainParametersProto, file)
    rows = iter(lambda: proto.parse_length_prefixed(AgentInfoActionPairProto, file), None)
    return header, brain, list(rows)
