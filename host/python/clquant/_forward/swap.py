"""Keeping the activations of paused forward passes in a file, so that memory does not grow with the samples.

A tensor keeps its identity and shape while its storage is emptied, and is filled again just before its next use.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch

from clquant._errors import FileError
from clquant._forward.heap import Heap
from clquant._native import ffi, lib

_SMALLEST_BYTES = 2048


class _Entry:
    """What is known of one storage. Its place in the file is given back when the storage dies."""

    def __init__(self, size: int, free_places: list[int]) -> None:
        self.size, self._free_places = size, free_places
        self.place: int | None = None
        self.is_changed = True

    def __del__(self) -> None:
        if self.place is not None:
            self._free_places.append(self.place)


def memory_of(storage: Any) -> memoryview:
    return memoryview(ffi.buffer(ffi.cast("char *", storage.data_ptr()), storage.nbytes()))


class Swap(AbstractContextManager["Swap"]):
    """Up to `resident_bytes` of activations stay in memory. The file has no name, so it goes with the process."""

    def __init__(self, folder: Path, resident_bytes: int) -> None:
        self._folder, self._resident_bytes = folder, resident_bytes
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._end, self._heap = 0, Heap()
        self._free_places: defaultdict[int, list[int]] = defaultdict(list)
        self._entries: WeakKeyDictionary[Any, _Entry] = WeakKeyDictionary()
        self._in_use: WeakSet[Any] = WeakSet()
        self._staying: WeakSet[Any] = WeakSet()

    def __exit__(self, *_exception: object) -> None:
        self._file.close()

    def adopt(self, storage: Any, is_blank: bool = False) -> None:
        """Takes charge of a new storage. A blank one has no contents to keep."""
        size = storage.nbytes()
        if size >= _SMALLEST_BYTES and storage not in self._entries:
            self._entries[storage] = _Entry(size, self._free_places[size.bit_length()])
            self._entries[storage].is_changed = not is_blank
            self._in_use.add(storage)

    def note_change(self, storage: Any) -> None:
        if entry := self._entries.get(storage):
            entry.is_changed = True

    def fetch(self, storages: Iterable[Any]) -> None:
        for storage in storages:
            entry = self._entries.get(storage)
            if entry and storage.nbytes() == 0:
                storage.resize_(entry.size)
                self._in_use.add(storage)
                if entry.place is not None:
                    host = storage if storage.device.type == "cpu" else torch.UntypedStorage(entry.size)
                    self._transfer(os.preadv, host, entry.place)
                    if host is not storage:
                        storage.copy_(host)

    def put_away(self) -> None:
        """Call this when no operation is under way."""
        room = self._resident_bytes - sum(storage.nbytes() for storage in self._staying)
        for storage in list(self._in_use):
            entry = self._entries[storage]
            if entry.size <= room or not storage.resizable() or storage.nbytes() != entry.size:
                self._staying.add(storage)
                room -= entry.size
                continue
            if entry.is_changed:
                if entry.place is None:
                    entry.place = self._take_place(entry.size.bit_length())
                self._transfer(os.pwritev, storage.cpu(), entry.place)
                entry.is_changed = False
            storage.resize_(0)
        self._in_use.clear()
        self._heap.trim()

    def _take_place(self, size_class: int) -> int:
        """Places are powers of two long, so that they are used again. What a tensor leaves over takes no disk."""
        if self._free_places[size_class]:
            return self._free_places[size_class].pop()
        self._end += 1 << size_class
        return self._end - (1 << size_class)

    def _transfer(self, function: Any, storage: Any, place: int) -> None:
        memory, done = memory_of(storage), 0
        try:
            while done < len(memory):
                done += function(self._file.fileno(), [memory[done:]], place + done)
        except OSError as error:
            message = f"{self._folder}: cannot keep the activations there: {error.strerror}"
            raise FileError(message, lib.CLQ_IO_ERROR) from None
