"""Kernels that stand in for methods, from outside. Deleting this folder only makes runs slower.

A *plan* looks at an object through a ``Witness``, and returns a function that computes what one of
its methods would, or declines. A ``StandIn`` calls that function for as long as all that the
witness saw still holds. ``attach`` lists the plans.
"""
