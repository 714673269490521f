"""Kernels for the CPU, in numba. At these sizes a torch call costs more than its arithmetic."""
