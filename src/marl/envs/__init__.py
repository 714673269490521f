"""The environment contract, adapters and built-in tasks. NumPy only."""
