"""Writing, finding and loading checkpoints."""
