"""Reading weights when a forward pass needs them, and holding only those of the moment."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence

import torch

from clquant._job import Source

Reader = Callable[[str], torch.Tensor]


def choose_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def read_floats(
    read: Callable[[str, torch.Tensor], None], name: str, shape: Sequence[int], dtype: torch.dtype = torch.float32
) -> torch.Tensor:
    values = torch.empty(shape, dtype=dtype, device="cpu")
    if values.numel():
        read(name, values)
    return values


class Held:
    """Tensors that are let go once a whole round has passed without their use."""

    def __init__(self) -> None:
        self._current: dict[Hashable, torch.Tensor] = {}
        self._previous: dict[Hashable, torch.Tensor] = {}

    def get(self, key: Hashable, make: Callable[[], torch.Tensor]) -> torch.Tensor:
        if key not in self._current:
            self._current[key] = self._previous.pop(key) if key in self._previous else make()
        return self._current[key]

    def end_round(self, dropped: Iterable[Hashable] = ()) -> None:
        """`dropped` are let go at once."""
        self._previous, self._current = self._current, {}
        for key in dropped:
            self._previous.pop(key, None)


def streaming(source: Source, device: torch.device) -> Reader:
    """Holds nothing."""
    return lambda name: read_floats(source.read, name, source.tensors[name].shape).to(device)


def resident(source: Source, device: torch.device, compact: bool) -> Reader:
    """Holds every tensor that it has read: in f32, or if `compact`, in the type that it is stored in."""
    held = Held()

    def load(name: str) -> torch.Tensor:
        tensor = source.tensors[name]
        dtype = getattr(torch, tensor.dtype) if compact and tensor.dtype else torch.float32
        return read_floats(source.read, name, tensor.shape, dtype).to(device)

    return lambda name: held.get(name, lambda: load(name)).float()
