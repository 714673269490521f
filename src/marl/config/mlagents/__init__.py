"""The trainer files of Unity ML-Agents, in our terms. They follow ``mlagents`` 1.1.0.

Each key of theirs is honoured, named as having no effect, or refused. One that a file leaves out
has their default.
"""
