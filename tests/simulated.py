"""A second device for machines without one. It computes on the CPU, but is as strict as a GPU.

Like CUDA, it mixes with no CPU tensor but scalars and indices, and does not turn into NumPy. Like
Apple's MPS, it has no float64 and no foreach norm. torch cannot forget a device, so this one lives
in a process of its own: see `process`.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

NAME = "simulated"
aten = torch.ops.aten
COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
READS = []  # The operations at which a host would wait for the device.


def process():
    """An executor in whose process `torch.device("simulated")` exists."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=_install)


class Simulated(torch.Tensor):
    """A tensor that claims to be on the device, and keeps its values in a CPU tensor."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        if host.dtype == torch.float64:
            raise TypeError(f"the {NAME} device has no float64")
        with torch.inference_mode(host.is_inference()):
            tensor = cls._make_wrapper_subclass(
                cls,
                host.shape,
                strides=host.stride(),
                storage_offset=host.storage_offset(),
                dtype=host.dtype,
                device=torch.device(NAME, 0),
            )
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _compute(op, args, kwargs or {})

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"can't convert {NAME}:0 device type tensor to numpy")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.cpu().tolist()

    def data_ptr(self):
        return self.host.data_ptr()

    def untyped_storage(self):
        return self.host.untyped_storage()

    def __repr__(self):
        return f"Simulated({self.host})"

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        is_weight = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(copy, self.requires_grad) if is_weight else copy

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)


def _tensors(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def _check(op, args, kwargs):
    """Refuse what a GPU would, of an operation that has a tensor on the device."""
    if op.overloadpacket is aten._foreach_norm:
        raise RuntimeError(f"the {NAME} device has no foreach norm")
    if op.overloadpacket is aten.copy_:
        return
    is_indexing = op.overloadpacket in INDEXING
    operands = _tensors([args[0], args[2:]] if is_indexing else [args, kwargs])
    strays = [t for t in operands if not isinstance(t, Simulated) and t.ndim]
    if is_indexing or op._schema.is_mutable:  # Not even a CPU scalar can take the result.
        strays += [t for t in _tensors(args[0]) if not isinstance(t, Simulated)]
    if strays:
        raise RuntimeError(
            f"Expected all tensors to be on the same device, but {op} found {NAME}:0 and cpu"
        )


def _compute(op, args, kwargs):
    has_input = any(isinstance(tensor, Simulated) for tensor in _tensors([args, kwargs]))
    target = kwargs.get("device")
    lands_here = target.type == NAME if target else has_input
    if not has_input and not lands_here:
        return op(*args, **kwargs)
    if has_input:
        _check(op, args, kwargs)
    if not lands_here or op is aten._local_scalar_dense.default:
        READS.append(op)
    host_args, host_kwargs = tree_map_only(Simulated, lambda tensor: tensor.host, (args, kwargs))
    result = op(*host_args, **host_kwargs | ({"device": torch.device("cpu")} if target else {}))
    if op.overloadpacket is aten.copy_:
        return args[0]
    if not lands_here or not _tensors(result):
        return result
    result = tree_map_only(torch.Tensor, Simulated, result)
    if op._schema.is_mutable:
        return return_and_correct_aliasing(op, args, kwargs, result)
    return result


class _Dispatch(TorchDispatchMode):
    """Sees the operations that have no tensor on the device yet, such as `zeros` and `to`."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), COMPOSITE):
            with self:  # Under inference mode, `to` and its like arrive whole.
                return op._op_dk(COMPOSITE, *args, **kwargs or {})
        return _compute(op, args, kwargs or {})


class _Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


def _install():
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Backend())
    torch._C._set_only_lift_cpu_tensors(True)  # `torch.tensor` builds on the CPU, and then moves.
    torch.autograd.set_multithreading_enabled(False)
    _Dispatch().__enter__()
