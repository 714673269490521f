"""Both sides of the Unity ML-Agents protocol: the trainer's (``environment``) and a ``player``."""

from marl.envs.old_protobuf import rebuild_on_import

# Here, so that it precedes every import of mlagents_envs below, in worker processes too.
rebuild_on_import("mlagents_envs.communicator_objects")
