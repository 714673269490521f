"""A stand-in for a GPU: a second device of torch's, named ``far``, that computes on the CPU.

Like a GPU's, its tensors refuse NumPy, and refuse to meet the CPU's in one operation. It shows
nothing of CUDA's own kernels, streams or graphs. It can't be removed, so it needs its own process.
"""

from functools import partial

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("far")
torch.__future__.set_swap_module_params_on_conversion(True)  # a move keeps a weight's identity
FAR, aten = torch.device("far", 0), torch.ops.aten
crossings = []  # the shape of each tensor that has gone to or from the host

_COPIES = (aten.copy_.default, aten._to_copy.default)
_INDEXING = (aten.index.Tensor, aten.index_put_.default, aten._index_put_impl_.default)


class Far(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        own = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=FAR
        )
        own.held = held
        return own

    def __repr__(self):
        return f"Far({self.held})"

    def __getitem__(self, index):
        return super().__getitem__(torch.tensor(index).long() if type(index) is list else index)

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), keywords=None):
        keywords = dict(keywords or {})
        stays = keywords.get("device") is None or keywords["device"].type == "far"
        checked = (arguments[0], arguments[2:]) if operation in _INDEXING else arguments
        at_home = [x for x in tree_leaves((checked, keywords)) if _is_at_home(x)]
        if operation in _COPIES:
            crossings.extend([arguments[0].shape] * bool(at_home or not stays))
        elif any(x.dim() for x in at_home):
            raise RuntimeError(f"{operation} got tensors on two devices.")
        plain, options = tree_map_only(Far, lambda x: x.held, (arguments, keywords))
        result = operation(*plain, **options | ({"device": "cpu"} if "device" in options else {}))
        if not stays or (operation is aten.copy_.default and _is_at_home(arguments[0])):
            return result
        wrapped = tree_map_only(torch.Tensor, Far, result)
        return return_and_correct_aliasing(operation, arguments, keywords, wrapped)


def _is_at_home(x):
    return isinstance(x, torch.Tensor) and not isinstance(x, Far)


def _make(operation, *arguments, **keywords):
    return Far(operation(*arguments, **keywords | {"device": "cpu"}))


def _tensor(data, device=None, tensor=torch.tensor, **keywords):
    return tensor(data, **keywords).to(device)


def _gru(*arguments, gru=torch.gru):
    results = gru(*tree_map_only(Far, torch.Tensor.cpu, arguments))
    return [x.to(arguments[0].device) for x in results]


_fallback, _factories = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
_fallback.fallback(_make, "PrivateUse1")
for _one in (aten.eye.default, aten.eye.m, aten.arange.default, aten.arange.start):
    _factories.impl(_one, partial(_make, _one), "PrivateUse1")  # torch's own resize their result
torch.tensor, torch.gru = _tensor, _gru  # these two go round Python's dispatch
