"""Devices and contexts, and what makes them safe with threads, Ctrl-C and the garbage collector."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from clquant import _native
from clquant._errors import warn
from clquant._native import ffi, lib

Progress = Callable[[str, int, int], object]

_VERIFY = {"off": lib.CLQ_VERIFY_OFF, "sample": lib.CLQ_VERIFY_SAMPLE, "all": lib.CLQ_VERIFY_ALL}


@dataclass(frozen=True)
class Device:
    """An OpenCL device, or the reference. `kind` is "cpu", "gpu", "accelerator" or "reference"."""

    index: int
    kind: str
    name: str
    platform: str
    driver: str
    compute_units: int
    memory_bytes: int


def _describe(info: Any) -> Device:
    kind = ffi.string(ffi.cast("clq_device_kind", info.kind)).removeprefix("CLQ_DEVICE_").lower()
    name, platform, driver = map(_native.text, (info.name, info.platform, info.driver))
    return Device(info.index, kind, name, platform, driver, info.compute_units, info.memory_bytes)


def devices() -> list[Device]:
    """The OpenCL devices of this machine, which may be none."""
    count = ffi.new("size_t *")
    _native.call(lib.clq_devices_list, ffi.NULL, 0, count)
    found = ffi.new("clq_device_info[]", count[0])
    _native.call(lib.clq_devices_list, found, len(found), count)
    return [_describe(info) for info in found]


class _Listener:
    """Takes the library's callbacks, and holds what they bring until the call is over."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.progress: Progress | None = None
        self.raised: BaseException | None = None
        # Python runs signal handlers on entering a callback, where no `try` can catch what they raise: `onerror` does.
        self.on_warning = ffi.callback("void(void *, const char *)", self._warning, onerror=self._keep)
        self.on_progress = ffi.callback("bool(void *, const clq_progress *)", self._advance, False, self._keep)

    def _warning(self, _user: Any, message: Any) -> None:
        self.warnings.append(_native.text(message))

    def _advance(self, _user: Any, progress: Any) -> bool:
        if self.progress and not self.raised:
            self.progress(_native.optional_text(progress.item) or "", progress.done, progress.total)
        return not self.raised

    def _keep(self, _kind: Any, exception: BaseException, _traceback: Any) -> None:
        self.raised = self.raised or exception

    def call(self, function: Any, arguments: tuple[Any, ...], progress: Progress | None) -> None:
        self.progress = progress
        try:
            _native.call(function, *arguments)
        finally:
            raised, messages = self.raised, self.warnings
            self.raised, self.warnings, self.progress = None, [], None
            if raised:
                raise raised from None
            for message in messages:
                warn(message)


class Context:
    """A device with its queue and compiled kernels. Threads may share one, and take turns.

    `device` is "auto", "cpu", "gpu", "reference", an index, or for whole-file jobs "all" or a list such as "0,1".
    `verify` says how much of each result the reference recomputes. `variant` forces kernels by name.
    """

    def __init__(
        self,
        device: str | int = "auto",
        *,
        verify: Literal["off", "sample", "all"] = "sample",
        variant: str | None = None,
    ) -> None:
        self._lock = threading.RLock()
        self._busy = False
        self._garbage: deque[tuple[Any, Any]] = deque()
        self._listener = _Listener()
        self._settings = (device, verify, variant)
        options = _native.options(
            "clq_context_options",
            device=str(device),
            variant=variant,
            verify=_native.choose("verify", verify, _VERIFY),
            on_warning=self._listener.on_warning,
            on_progress=self._listener.on_progress,
        )
        created = ffi.new("clq_context **")
        try:
            self._call(lib.clq_context_create, options, created)
        finally:
            self._handle = created[0]
            _on_collection(self, _destroy_context, self._handle, self._listener, self._garbage)
        self.device = _describe(lib.clq_context_device(self._handle))

    def __repr__(self) -> str:
        return f"<clquant.Context on {self.device.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, self._settings

    def _call(self, function: Any, *arguments: Any, progress: Progress | None = None) -> None:
        with self._lock:
            if self._busy:
                raise _native.invalid("a progress callback cannot use the context that is calling it")
            try:
                self._busy = True
                self._listener.call(function, arguments, progress)
            finally:
                self._busy = False
                _destroy_all(self._garbage)

    def _create(self, owner: object, kind: str, function: Any, *arguments: Any) -> Any:
        """Makes a `clq_KIND *` that lives as long as `owner`, and keeps this context alive."""
        created = ffi.new(f"clq_{kind} **")
        try:
            self._call(function, self._handle, *arguments, created)
        finally:
            _on_collection(owner, self._release, getattr(lib, f"clq_{kind}_destroy"), created[0])
        return created[0]

    def _release(self, destroy: Any, handle: Any) -> None:
        """The collector can run in any thread at any time, so this never waits, and never enters a running call."""
        self._garbage.append((destroy, handle))
        if self._lock.acquire(blocking=False):
            try:
                if not self._busy:
                    _destroy_all(self._garbage)
            finally:
                self._lock.release()


def _on_collection(owner: object, action: Callable[..., None], *arguments: Any) -> None:
    # This must not run at exit, when a daemon thread may still be in a call.
    weakref.finalize(owner, action, *arguments).atexit = False


def _destroy_all(garbage: deque[tuple[Any, Any]]) -> None:
    while garbage:
        destroy, handle = garbage.popleft()
        destroy(handle)


def _destroy_context(handle: Any, _listener: _Listener, garbage: deque[tuple[Any, Any]]) -> None:
    _destroy_all(garbage)
    lib.clq_context_destroy(handle)


def _reopen(device: str | int, verify: Any, variant: str | None) -> Context:
    is_plain = (verify, variant) == ("sample", None)
    return context_for(device) if is_plain else Context(device, verify=verify, variant=variant)


DeviceLike = Context | str | int

_shared: dict[str, Context] = {}
_inherited: list[Context] = []


def context_for(device: DeviceLike) -> Context:
    """Calls that name the same device share one context, so that its kernels are compiled once."""
    if isinstance(device, Context):
        return device
    return _shared.get(str(device)) or _shared.setdefault(str(device), Context(device))


def _forget_after_fork() -> None:
    """A thread that is gone may hold their locks. They are kept, since OpenCL cannot release them here."""
    _inherited.extend(_shared.values())
    _shared.clear()


os.register_at_fork(after_in_child=_forget_after_fork)
