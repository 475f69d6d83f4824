"""Reading evenly spaced pieces of text files, and records of JSON Lines and Parquet files, in bounded memory."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from clquant._errors import FileError, bad_input, unsupported, warn
from clquant._native import lib

_CHUNK = 1 << 20
_BYTE_ORDER_MARKS = {"utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-16": (codecs.BOM_LE, codecs.BOM_BE)}
_CONTROL = re.compile("[\x01-\x08\x0e-\x19\x1c-\x1f]")
_RECORD_SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet")
COLUMNS = ("text", "messages", "input_ids")


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def evenly(count: int, total: int) -> list[int]:
    """Up to `count` places among `total`."""
    count = min(count, total)
    return [index * total // count for index in range(count)]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise bad_input(f"{path}: it is not a whole gzip file: {error}") from None
    except OSError as error:
        raise FileError(f"{path}: cannot read: {error.strerror}", lib.CLQ_IO_ERROR) from None


def _open(path: Path, mode: str, encoding: str | None = None) -> IO[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    file: IO[Any] = opener(path, mode, encoding=encoding)
    return file


class TextFile:
    """Reads the whole file once, to refuse a binary one and to count its characters."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with _reading(path), _open(path, "rb") as file:
            start = file.read(4)
        marked = (name for name, marks in _BYTE_ORDER_MARKS.items() if start.startswith(marks))
        self._encoding = next(marked, "utf-8-sig")
        try:
            self.length = self._count()
        except UnicodeError:
            if self._encoding != "utf-8-sig":
                raise bad_input(f"{path}: it is binary data, or broken {self._encoding.upper()} text") from None
            self._encoding = "latin-1"
            self.length = self._count()
            warn(f"{path} is not UTF-8, so it was read as Latin-1")

    def _count(self) -> int:
        length = controls = 0
        for chunk in self.chunks():
            length, controls = length + len(chunk), controls + len(_CONTROL.findall(chunk))
            if "\0" in chunk or controls > length / 50:
                raise bad_input(
                    f"{self.path}: it is binary data, not text. Give text, JSON Lines, Parquet, or token ids in a file "
                    "named .npy or .safetensors"
                )
        return length

    def chunks(self) -> Iterator[str]:
        with _reading(self.path), _open(self.path, "rt", self._encoding) as file:
            while chunk := file.read(_CHUNK):
                yield chunk

    def lines(self) -> Iterator[tuple[int, str]]:
        with _reading(self.path), _open(self.path, "rt", self._encoding) as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())


def files_in(path: Path) -> list[Path]:
    """Of a folder, the files of one kind. A data set's README and JSON files only describe it."""
    if not path.is_dir():
        with _reading(path):
            path.stat()
        if not path.is_file():
            raise bad_input(f"{path}: the data is read twice, so it must be a file or a folder, not a pipe")
        return [path]
    files = [file for file in sorted(path.rglob("*")) if file.is_file()]
    files = [file for file in files if not any(part.startswith(".") for part in file.relative_to(path).parts)]
    if not files:
        raise bad_input(f"{path}: the folder is empty")
    files = [file for file in files if file.stem != "README"] or files
    tables = [file for file in files if holds_records(file) and file.suffix.lower() != ".json"]
    return tables or [file for file in files if not holds_records(file)] or files


def holds_records(path: Path) -> bool:
    return suffix_of(path) in _RECORD_SUFFIXES


def read_pieces(files: Sequence[TextFile], count: int, length: int) -> list[str]:
    """`count` pieces of `length` characters, or the whole text as one piece if they would overlap."""
    total = sum(file.length + 2 for file in files)
    starts, length = (evenly(count, total), length) if total > count * length else ([0], total)
    pieces, position, first = [""] * len(starts), 0, 0
    for file in files:
        for chunk in (part for parts in (file.chunks(), ["\n\n"]) for part in parts):
            while first < len(starts) and starts[first] + length <= position:
                first += 1
            for index in range(first, len(starts)):
                if starts[index] >= position + len(chunk):
                    break
                pieces[index] += chunk[max(starts[index] - position, 0) : starts[index] + length - position]
            position += len(chunk)
    return pieces


class RecordFile:
    """JSON Lines, a JSON list, or Parquet."""

    def __init__(self, path: Path) -> None:
        self.path, self._listed = path, None
        if suffix_of(path) == ".parquet":
            with self._parquet() as file:
                self.count: int = file.metadata.num_rows
            return
        self._text = TextFile(path)
        _, first = next(self._text.lines(), (0, ""))
        if suffix_of(path) == ".json" and first.lstrip().startswith("["):
            self._listed = self._parse("".join(self._text.chunks()), 1)
        self.count = sum(1 for _ in self._text.lines()) if self._listed is None else len(self._listed)

    def read(self, wanted: Sequence[int]) -> Iterator[tuple[str, Any]]:
        """Each record with where it is, for messages."""
        chosen = set(wanted)
        if self._listed is not None:
            yield from ((f"{self.path}, record {index + 1}", self._listed[index]) for index in wanted)
        elif suffix_of(self.path) == ".parquet":
            yield from self._read_parquet(chosen)
        else:
            for index, (number, line) in enumerate(self._text.lines()):
                if index in chosen:
                    yield f"{self.path}, line {number}", self._parse(line, number)

    def _parse(self, text: str, line: int) -> Any:
        try:
            return json.loads(text.rstrip())
        except json.JSONDecodeError as error:
            raise bad_input(f"{self.path}, line {line + error.lineno - 1}: it is not JSON: {error.msg}") from None

    @contextmanager
    def _parquet(self) -> Iterator[Any]:
        try:
            import pyarrow
            import pyarrow.parquet
        except ImportError:
            raise unsupported(f"{self.path}: reading Parquet needs pyarrow: pip install pyarrow") from None
        try:
            with pyarrow.parquet.ParquetFile(self.path) as file:
                yield file
        except (pyarrow.ArrowException, OSError) as error:
            raise bad_input(f"{self.path}: it is not a readable Parquet file: {error}") from None

    def _read_parquet(self, chosen: set[int]) -> Iterator[tuple[str, Any]]:
        with self._parquet() as file:
            start, columns = 0, [name for name in COLUMNS if name in file.schema_arrow.names]
            for batch in file.iter_batches(1024, columns=columns or None):
                for index in sorted(chosen.intersection(range(start, start + len(batch)))):
                    yield f"{self.path}, row {index + 1}", batch.slice(index - start, 1).to_pylist()[0]
                start += len(batch)


def read_records(files: Sequence[RecordFile], count: int) -> list[tuple[str, Any]]:
    records: list[tuple[str, Any]] = []
    places = evenly(count, sum(file.count for file in files))
    for file in files:
        records += file.read([place for place in places if place < file.count])
        places = [place - file.count for place in places if place >= file.count]
    return records
