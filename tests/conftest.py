import pytest
import torch

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _gpu_tests_need_a_gpu(request):
    if request.node.get_closest_marker("cuda"):
        if not torch.cuda.is_available():
            pytest.skip("no GPU")
        torch.backends.cudnn.allow_tf32 = False  # its ten bits are too few to compare with
