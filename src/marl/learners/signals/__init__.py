"""Rewards beside the game's own: curiosity, RND and GAIL."""
