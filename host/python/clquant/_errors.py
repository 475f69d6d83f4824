"""Exceptions and warnings."""

import sys
import warnings
from pathlib import Path
from types import FrameType
from typing import Any


class Error(RuntimeError):
    """A failure in the library, with its message. `status` is the `clq_status` of the C API."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.status)


class InputError(Error, ValueError):
    """A wrong argument, a malformed file, or a NaN or an infinity that cannot be represented."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class OutputExistsError(FileError, FileExistsError):
    """The output is there already, and `force` was not given."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the device is out of memory."""


class DeviceError(Error):
    """There is no such device, it failed, or its result differs from the reference."""


class QuantizationWarning(UserWarning):
    """The work was done, but something about it deserves a look."""


# The values of `clq_status` are fixed, and this module is imported before the library is loaded.
def bad_input(message: str) -> InputError:
    return InputError(message, 2)


def unsupported(message: str) -> Error:
    return Error(message, 4)


def warn(message: str) -> None:
    """Blames the first caller outside this package."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and Path(frame.f_code.co_filename).is_relative_to(Path(__file__).parent):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, QuantizationWarning, stacklevel=level)
