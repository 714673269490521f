# Centrally weighted QMIX: joint actions that an unrestricted value deems best count fully.
extends: ow_qmix
weighting: central
