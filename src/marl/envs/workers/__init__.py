"""Stepping slow Python environments in worker processes."""
