"""Watching play: windows and recordings."""
