"""libclquant through cffi, which reads the public headers and releases the GIL during calls."""

import os
from pathlib import Path
from typing import Any

import cffi

DIRECTORY = Path(os.environ.get("CLQUANT_NATIVE_DIR") or Path(__file__).parent)

ffi: Any = cffi.FFI()
ffi.cdef((DIRECTORY / "clquant_api.h").read_text())
lib: Any = ffi.dlopen(str(DIRECTORY / "libclquant.so"))


class Error(RuntimeError):
    """A failure in the library, with its message and its `clq_status`."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def call(function: Any, *arguments: Any) -> None:
    """Calls a function whose last parameter is a `clq_error *`."""
    error = ffi.new("clq_error *")
    status = function(*arguments, error)
    if status != lib.CLQ_OK:
        raise Error(ffi.string(error.message).decode(), status)


def options(struct: str, **fields: Any) -> Any:
    """Makes an options struct that keeps its strings alive. A field that is None has its default."""
    values = {
        name: ffi.new("char[]", os.fsencode(value)) if isinstance(value, str | os.PathLike) else value
        for name, value in fields.items()
        if value is not None
    }
    made = ffi.new(f"{struct} *", {"size": ffi.sizeof(struct), **values})
    return ffi.gc(made, lambda _: values.clear())


def context(**fields: Any) -> Any:
    """A `clq_context *` that is destroyed with its last reference."""
    created = ffi.new("clq_context **")
    call(lib.clq_context_create, options("clq_context_options", **fields), created)
    return ffi.gc(created[0], lib.clq_context_destroy)


def tensor(address: int, dtype: str, shape: tuple[int, ...]) -> Any:
    """A `clq_tensor *` that views dense host memory, which the caller keeps alive."""
    fields = {"dtype": getattr(lib, f"CLQ_{dtype.upper()}"), "rank": len(shape), "shape": list(shape)}
    return ffi.new("clq_tensor *", {**fields, "data": ffi.cast("void *", address)})
