"""Both sides of the Unity ML-Agents protocol: the trainer's (``environment``) and a ``player``."""

from marl.envs.unity.protos import install_import_hook

# Here, so that it precedes every import of mlagents_envs below, in worker processes too.
install_import_hook()
