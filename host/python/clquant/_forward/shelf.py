"""Keeping what autograd saves in a file, so that a backward pass holds only the layer that it is in."""

import tempfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch

from clquant._errors import FileError
from clquant._forward.heap import Heap
from clquant._forward.lazy import Lazy
from clquant._forward.swap import memory_of
from clquant._native import lib

_SMALLEST_SAVED_BYTES = 1 << 16


class Shelf(AbstractContextManager["Shelf"]):
    """`put` and `take` are the hooks for saved tensors. The file has no name, so it goes with the process."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._heap = folder, Heap()
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._places: WeakKeyDictionary[Any, tuple[int, int]] = WeakKeyDictionary()
        self._end = 0

    def __exit__(self, *_exception: object) -> None:
        self._file.close()

    def put(self, tensor: torch.Tensor) -> Any:
        if isinstance(tensor, Lazy) or tensor.numel() * tensor.element_size() < _SMALLEST_SAVED_BYTES:
            return tensor.detach()
        storage = tensor.untyped_storage()
        place, version = self._places.get(storage, (0, -1))
        if version != tensor._version:
            place, self._places[storage] = self._end, (self._end, tensor._version)
            self._write(storage.cpu())
        return place, storage.nbytes(), tensor.new_empty(0), (tensor.storage_offset(), tensor.shape, tensor.stride())

    def _write(self, storage: Any) -> None:
        try:
            self._file.seek(self._end)
            self._end += self._file.write(memory_of(storage))
            self._file.flush()
        except OSError as error:
            message = f"{self._folder}: cannot keep the activations there: {error.strerror}"
            raise FileError(message, lib.CLQ_IO_ERROR) from None
        self._heap.trim()

    def clear(self) -> None:
        self._places.clear()
        self._end = 0

    def take(self, saved: Any) -> torch.Tensor:
        if isinstance(saved, torch.Tensor):
            return saved
        place, size, blank, layout = saved
        storage = torch.empty(size, dtype=torch.uint8).untyped_storage()
        self._file.seek(place)
        self._file.readinto(memory_of(storage))
        self._heap.trim()
        tensor: torch.Tensor = blank.new_empty(0).set_(storage.to(device=blank.device), *layout)
        return tensor
