"""Encoders, agent networks, mixers and critics."""
