"""Many runs from one description: a grid or a random search, times seeds.

``search`` reads what to try and ``plan`` turns it into trials. ``schedule`` hands those to a
``pool``, on this machine or on Ray, where each runs in a ``process`` of its own. All that a sweep
knows of the past is in the trials' folders (``trial``), so any number of sweeps can share them.
``seeds`` makes a sweep of a run's settings, for the command line and for ``calls``.
"""
