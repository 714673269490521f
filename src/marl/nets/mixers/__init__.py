"""Mixers: from each agent's utility to the team's value."""
