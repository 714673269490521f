"""Storage and sampling of past episodes."""
