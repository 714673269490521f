"""Starting child processes, and making sure that they end."""
