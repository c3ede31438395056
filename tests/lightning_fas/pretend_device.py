"""A device without hardware. Its tensors claim to be on `meta`, and hold real values on the CPU.

Like a GPU, it refuses mixed devices and `.numpy()`, and like Apple's also float64. It notes each
operation that would make the CPU wait for a GPU.
"""

import traceback
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import torch
from pytorch_lightning.accelerators import CPUAccelerator
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch.overrides import TorchFunctionMode
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

DEVICE, CPU = torch.device("meta"), torch.device("cpu")
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
TAKE_CPU_TENSORS = {"copy_", *INDEXING}
READ_VALUES = {
    *("_local_scalar_dense", "is_nonzero", "equal", "_linalg_check_errors"),
    *("nonzero", "masked_select", "_unique2", "unique_dim", "unique_consecutive", "bincount"),
}
LIBRARY = str(Path(torch.__file__).parent)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        with torch.inference_mode(values.is_inference()):
            tensor = cls._make_wrapper_subclass(
                cls,
                values.shape,
                values.stride(),
                values.storage_offset(),
                dtype=values.dtype,
                device=DEVICE,
            )
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, *_, **__):
        raise RuntimeError("A tensor has outlived the pretend device.")

    def __repr__(self):
        return f"OnDevice({self.held})"

    def __format__(self, style):
        return format(self.cpu(), style)

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        copy._is_param = getattr(self, "_is_param", False)
        return copy

    def tolist(self):
        return self.cpu().tolist()


class Kernels(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits = []
        """Each wait's operation, and the line that asked for it."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, kwargs = operation.overloadpacket.__name__, dict(kwargs or {})
        leaves, layout = tree_flatten((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        reads = any(isinstance(tensor, OnDevice) for tensor in tensors)
        writes = kwargs["device"] == DEVICE if kwargs.get("device") else reads
        if not (reads or writes):
            return operation(*args, **kwargs)
        mixed = any(not isinstance(tensor, OnDevice) and tensor.dim() for tensor in tensors)
        cpu_indexed = name in INDEXING and not isinstance(args[0], OnDevice)
        if cpu_indexed or (reads and mixed and name not in TAKE_CPU_TENSORS):
            raise RuntimeError(f"{name} got tensors on two devices.")
        if self._waits(name, args, kwargs, reads != writes, mixed):
            frames = reversed(traceback.extract_stack())
            at = next(f for f in frames if not f.filename.startswith((LIBRARY, __file__)))
            if at.name != "_to_device_nonblocking":  # Kornia's, which asks for CUDA by name.
                self.waits.append(f"{name} at {at.filename}:{at.lineno}")
        originals = {id(getattr(tensor, "held", tensor)): tensor for tensor in tensors}
        leaves = [CPU if isinstance(a, torch.device) else getattr(a, "held", a) for a in leaves]
        args, kwargs = tree_unflatten(leaves, layout)

        def placed(values):
            if torch.Tag.inplace_view in operation.tags:  # Such as transpose_.
                with no_dispatch():
                    originals[id(values)].as_strided_(values.shape, values.stride())
            if name.endswith("_") or "out" in kwargs:
                return originals[id(values)]
            if writes and values.dtype == torch.float64:
                raise TypeError(f"{name} made float64 on the device.")
            return OnDevice(values) if writes else values

        return tree_map_only(torch.Tensor, placed, operation(*args, **kwargs))

    @staticmethod
    def _waits(name, args, kwargs, crosses, mixed):
        if name == "_to_copy":
            return crosses and not kwargs.get("non_blocking")
        if name == "copy_":
            return args[0].device != args[1].device and args[1].dim() and not any(args[2:])
        if name in INDEXING:
            return mixed or any(each is not None and each.dtype == torch.bool for each in args[1])
        return name in READ_VALUES


class Literals(TorchFunctionMode):
    """torch drops the Python values of a tensor that is made on `meta`, so they go by the CPU."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor:
            kwargs = {"device": args[0].device, "dtype": args[0].dtype} | kwargs
            function, args = torch.tensor, args[1:]
        literal = function in (torch.tensor, torch.as_tensor) and not torch.is_tensor(args[0])
        if literal and torch.device(kwargs.get("device") or CPU) == DEVICE:
            return function(*args, **kwargs | {"device": CPU}).to(DEVICE)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and args[0].is_meta:
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.tensor(i) if isinstance(i, list) else i for i in index)
            values = (torch.as_tensor(v, dtype=args[0].dtype) for v in args[2:])
            args = (args[0], index, *values)
        return function(*args, **kwargs)


@contextmanager
def pretend_device():
    """Yields the list of waits."""
    start = torch.autocast.__init__

    def autocast(self, device_type, *args, **kwargs):
        start(self, "cpu" if device_type == DEVICE.type else device_type, *args, **kwargs)

    with (
        patch.object(torch.autocast, "__init__", autocast),
        patch("torch.optim.adam._device_dtype_check_for_fused"),
        Literals(),
        Kernels() as kernels,
    ):
        yield kernels.waits


def trainer_options():
    accelerator = CPUAccelerator()
    accelerator.setup_device = lambda _: None
    return {"strategy": SingleDeviceStrategy(DEVICE, accelerator)}
