import numpy as np
import torch

from marl.core.readings import join


class Foreign:
    """An array of another library, such as JAX's, which NumPy can read."""

    device = "TFRT_CPU_0"

    def __array__(self, dtype=None, copy=None):
        return np.array([2.0], dtype)


def test_only_torchs_tensors_are_joined_by_torch():
    for last in ([2.0], Foreign(), np.array([2.0])):
        joined = join([np.array([1.0]), last])
        assert isinstance(joined, np.ndarray) and joined.tolist() == [1, 2]
    assert torch.equal(join([np.array([1], "f"), torch.tensor([2.0])]), torch.tensor([1.0, 2.0]))
