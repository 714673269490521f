"""What the built-in tasks share: array worlds, and dice for compiled code."""
