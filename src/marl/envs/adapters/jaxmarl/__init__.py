"""JaxMARL's tasks. Only ``environment`` and ``settings`` can be imported without the package."""
