"""Losses and updates, and the feeds that bring them data."""
