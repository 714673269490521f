"""From presets, files and the command line to validated settings."""
