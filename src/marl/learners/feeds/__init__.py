"""Feeds: what is collected, what is kept, and when the learner updates."""
