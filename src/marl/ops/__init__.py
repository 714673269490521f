"""Pure mathematics and compiled kernels."""
