"""Actors: processes that each play with their own copy of the controller."""
