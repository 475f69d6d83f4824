"""A transformers model that is already in memory. The library reads files, so it is saved first."""

import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from clquant import _native
from clquant._job import nearest_folder
from clquant._native import FilePath


def is_path(model: Any) -> bool:
    return isinstance(model, str | bytes | os.PathLike)


def _stamp(path: Path) -> None:
    """A job resumes only from files with the same time, so the time is made to follow from the contents."""
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
    os.utime(path, (checksum >> 1, checksum >> 1))


@contextmanager
def as_path(model: Any, tokenizer: Any, beside: FilePath | None) -> Iterator[FilePath]:
    """Without a tokenizer, takes the one from where the model was loaded, if there is one."""
    if is_path(model):
        yield model
        return
    if not hasattr(model, "save_pretrained") or not hasattr(model, "config"):
        raise _native.invalid(f"a model is a path or a transformers model, not {type(model).__name__}")
    from clquant._forward.network import has_tokenizer, quietly, tokenizer_of

    parent = None if beside is None else nearest_folder(Path(beside))
    with tempfile.TemporaryDirectory(prefix=".clquant-model-", dir=parent) as folder:
        with quietly():
            model.save_pretrained(folder)
            origin = model.name_or_path
            if tokenizer is None and origin and (has_tokenizer(Path(origin)) or not Path(origin).exists()):
                with suppress(OSError, ValueError):
                    tokenizer = tokenizer_of(origin)
            if tokenizer is not None:
                tokenizer.save_pretrained(folder)
        for path in Path(folder).glob("*.safetensors"):
            _stamp(path)
        yield folder
