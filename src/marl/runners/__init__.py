"""Collection: playing a controller in an environment."""
