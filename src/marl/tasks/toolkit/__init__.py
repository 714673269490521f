"""What the built-in tasks share: array worlds, dice for compiled code, and a canvas."""
