"""libclquant through cffi, which reads the public headers and releases the GIL during calls."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import cffi

from clquant._errors import DeviceError, FileError, InputError, OutOfMemoryError, OutputExistsError
from clquant._errors import Error as Error

FilePath = str | os.PathLike[str]


def _find_library() -> Path:
    # An editable install has its sources in one folder and what it built in another.
    chosen = os.environ.get("CLQUANT_NATIVE_DIR")
    folders = [chosen] if chosen else list(sys.modules["clquant"].__path__)
    for folder in folders:
        if Path(folder, "libclquant.so").exists():
            return Path(folder)
    raise ImportError(
        f"there is no libclquant.so in {' or '.join(folders)}; install the package with `pip install .`, "
        "or set CLQUANT_NATIVE_DIR to a build folder"
    )


DIRECTORY = _find_library()

ffi: Any = cffi.FFI()
ffi.cdef((DIRECTORY / "clquant_api.h").read_text())
lib: Any = ffi.dlopen(str(DIRECTORY / "libclquant.so"))

_EXCEPTIONS: dict[int, type[Error]] = {
    lib.CLQ_INVALID_ARGUMENT: InputError,
    lib.CLQ_BAD_INPUT: InputError,
    lib.CLQ_NOT_FINITE: InputError,
    lib.CLQ_OUT_OF_MEMORY: OutOfMemoryError,
    lib.CLQ_IO_ERROR: FileError,
    lib.CLQ_OUTPUT_EXISTS: OutputExistsError,
    lib.CLQ_NO_DEVICE: DeviceError,
    lib.CLQ_DEVICE_ERROR: DeviceError,
    lib.CLQ_MISMATCH: DeviceError,
}


def invalid(message: str) -> InputError:
    return InputError(message, lib.CLQ_INVALID_ARGUMENT)


def call(function: Any, *arguments: Any) -> None:
    """Calls a function whose last parameter is a `clq_error *`."""
    error = ffi.new("clq_error *")
    status = function(*arguments, error)
    if status != lib.CLQ_OK:
        raise _EXCEPTIONS.get(status, Error)(text(error.message), status)


def encode(value: FilePath) -> bytes:
    """C would stop at a NUL, and so take one name or path for another."""
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise invalid(f"{value!r} holds a NUL character")
    return encoded


def text(pointer: Any) -> str:
    return os.fsdecode(ffi.string(pointer))


def optional_text(pointer: Any) -> str | None:
    return text(pointer) if pointer else None


def strings(values: Iterable[FilePath]) -> Any:
    """A list that ends with NULL and keeps its strings alive."""
    items = [ffi.new("char[]", encode(value)) for value in values]
    return ffi.gc(ffi.new("char *[]", [*items, ffi.NULL]), lambda _: items.clear())


def rows(row_at: Callable[..., Any], *owner: Any) -> Iterator[Any]:
    """Walks a function that takes an index last, and gives NULL past the end."""
    index = 0
    while row := row_at(*owner, index):
        yield row
        index += 1


def parse(enum: str, name: str | None) -> int:
    """The value of a `clq_ENUM` by the library's own parser. None is the default."""
    value = ffi.new(f"clq_{enum} *")
    if name is not None:
        call(getattr(lib, f"clq_{enum}_parse"), encode(name), value)
    return int(value[0])


def choose(what: str, name: str, choices: dict[str, int]) -> int:
    if name not in choices:
        raise invalid(f"unknown {what} {name!r}; choose from {', '.join(choices)}")
    return choices[name]


def refuse_zeros(**values: float | None) -> None:
    """To the library a zero asks for the default. Here None does, so a zero must not pass for it."""
    for name, value in values.items():
        if value == 0:
            raise invalid(f"{name} cannot be 0")


def options(struct: str, **fields: Any) -> Any:
    """Makes an options struct that keeps its strings alive. A field that is None has its default."""
    values = {
        name: ffi.new("char[]", encode(value)) if isinstance(value, str | os.PathLike) else value
        for name, value in fields.items()
        if value is not None
    }
    made = ffi.new(f"{struct} *", {"size": ffi.sizeof(struct)})
    for name, value in values.items():
        try:
            setattr(made, name, value)
        except (OverflowError, TypeError):
            raise invalid(f"{name} cannot be {fields[name]!r}") from None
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
