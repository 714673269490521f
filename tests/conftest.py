import signal

import pytest
import torch

torch.set_num_threads(1)
# A shell that starts the suite in the background has it, and every child, ignore Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)  # under nohup; a handler is not inherited


@pytest.fixture(autouse=True)
def _gpu_tests_need_a_gpu(request):
    if request.node.get_closest_marker("cuda"):
        if not torch.cuda.is_available():
            pytest.skip("no GPU")
        torch.backends.cudnn.allow_tf32 = False  # its ten bits are too few to compare with
