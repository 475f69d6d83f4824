"""From whatever a user gives as data to samples, with a clear error for what cannot serve."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch

from clquant import _native
from clquant._context import Progress
from clquant._errors import bad_input, warn
from clquant._forward import arrays, texts, writing
from clquant._forward.network import Network
from clquant._forward.samples import Samples
from clquant._job import Source

_FEWEST_TOKENS = 32
_USUAL_LENGTH = 512
_MOST = 1 << 20
# Far more than a token has in any usual text.
_CHARACTERS_PER_TOKEN = 12


@dataclass(frozen=True)
class Settings:
    """What the user asked for."""

    data: Any
    samples: int | None = None
    sample_length: int | None = None
    seed: int | None = None
    model_in_memory: Any = None
    tokenizer: Any = None

    def __post_init__(self) -> None:
        for name, value, least in (("number of samples", self.samples, 1), ("sample length", self.sample_length, 2)):
            if value is not None and (not isinstance(value, Integral) or not least <= value <= _MOST):
                raise _native.invalid(f"the {name} must be a whole number from {least} to {_MOST}, not {value!r}")
        if self.seed is not None and not self.is_self:
            raise _native.invalid("a seed is only for text that the model writes itself; other data is sampled evenly")
        if self.seed is not None and not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise _native.invalid(f"the seed must be a whole number, 0 or more, not {self.seed!r}")

    @property
    def is_self(self) -> bool:
        return isinstance(self.data, str) and self.data == "self"


class _Reader:
    def __init__(self, network: Network, asked: Settings, usual_tokens: int, where: str) -> None:
        self._network, self._asked, self._usual_tokens, self._where = network, asked, usual_tokens, where
        longest = network.longest_sample if network.takes_text else None
        if longest and (asked.sample_length or 0) > longest:
            raise _native.invalid(f"the sample length is {asked.sample_length}, but the model takes {longest} tokens")
        self.length = asked.sample_length or min(_USUAL_LENGTH, longest or _USUAL_LENGTH)
        self.count = asked.samples or -(-usual_tokens // self.length)

    def need_text_model(self) -> None:
        if not self._network.takes_text:
            raise bad_input(
                f"{self._where}: the model takes no text; give its '{self._network.main_input}' as .npy or safetensors"
            )

    def _tokenize(self, text: str) -> list[int]:
        if not self._network.tokenizer:
            raise bad_input(f"{self._network.path}: it has no tokenizer, so give token ids as .npy or safetensors")
        # JSON can spell half of a surrogate pair, which the tokenizer would refuse.
        text = text.encode(errors="replace").decode()
        return list(self._network.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def _framed(self, tokens: list[int]) -> list[int]:
        before, after = self._network.frame
        return before + tokens[: self._room()] + after

    def _room(self) -> int:
        return max(self.length - sum(map(len, self._network.frame)), 1)

    def _windows(self, tokens: Any, length: int) -> list[Any]:
        """They never overlap. Without a stated length, a text shorter than one is a sample as it is."""
        count = min(self.count, len(tokens) // length)
        if count == 0 and self._asked.sample_length:
            raise bad_input(f"{self._where}: it is too short: {len(tokens)} tokens, but one sample needs {length}")
        return [tokens[start : start + length] for start in texts.evenly(max(count, 1), len(tokens))]

    def of_text(self, paths: list[Path]) -> Samples:
        self.need_text_model()
        files = [texts.TextFile(path) for path in paths]
        pieces = texts.read_pieces(files, self.count, self.length * _CHARACTERS_PER_TOKEN)
        if len(pieces) == 1:
            windows = self._windows(self._tokenize(pieces[0].strip()), self._room()) if pieces[0].strip() else []
        else:
            # A piece may start inside a word, which its first token would show.
            windows = [self._tokenize(piece)[1:] for piece in pieces if piece.strip()]
        return Samples.of_tokens(self._framed(window) for window in windows if window)

    def of_arrays(self, data: Any) -> Samples:
        found = arrays.samples_of(data, self._network, self._asked.samples, self._asked.sample_length, self._where)
        return found if isinstance(found, Samples) else Samples.of_tokens(self._windows(found, self.length))

    def _tokens_of(self, where: str, record: Any) -> list[int]:
        if isinstance(record, str | list):
            is_chat = isinstance(record, list) and all(isinstance(item, Mapping) for item in record)
            record = {"text" if isinstance(record, str) else "messages" if is_chat else "input_ids": record}
        if not isinstance(record, Mapping) or not record.keys() & set(texts.COLUMNS):
            has = f"it has {', '.join(map(str, record))}" if isinstance(record, Mapping) and record else "it has none"
            raise bad_input(f"{where}: a record needs 'text', 'messages' or 'input_ids', but {has}")
        if record.get("text") is not None:
            if not isinstance(record["text"], str):
                raise bad_input(f"{where}: its 'text' is not a string")
            tokens = self._tokenize(record["text"][: self.length * _CHARACTERS_PER_TOKEN])
            return self._framed(tokens) if record["text"].strip() else []
        if record.get("messages"):
            return self._tokenize(self._chat(where, record["messages"]))[: self.length]
        if record.get("input_ids") is None:
            return []
        found = self.of_arrays({name: [record[name]] for name in ("input_ids", "attention_mask") if name in record})
        return [token for row in found.rows for token in row["input_ids"][: self.length].tolist()]

    def _chat(self, where: str, messages: Any) -> str:
        tokenizer = self._network.tokenizer
        if not getattr(tokenizer, "chat_template", None):
            raise bad_input(f"{where}: it has 'messages', but the model has no chat template; give 'text'")
        is_list = isinstance(messages, list)
        if not is_list or not all(isinstance(turn, Mapping) and "role" in turn for turn in messages):
            raise bad_input(f"{where}: its 'messages' must be a list, each with a 'role' and a 'content'")
        try:
            return str(tokenizer.apply_chat_template(messages, tokenize=False))
        except Exception as error:  # a template may raise anything
            raise bad_input(f"{where}: the model's chat template refuses it: {error}") from None

    def of_records(self, read: Callable[[int], list[tuple[str, Any]]]) -> Samples:
        """A record is one sample. Where records are short or blank, more are taken."""
        self.need_text_model()
        asked = self.count
        while True:
            records = read(asked)
            rows = [tokens for where, record in records if (tokens := self._tokens_of(where, record))]
            share = len(rows) / self.count if self._asked.samples else sum(map(len, rows)) / self._usual_tokens
            if share >= 1 or len(records) < asked:
                break
            asked = int(asked * 1.1 / max(share, 1 / 16)) + 1
        return Samples.of_tokens(rows[index] for index in texts.evenly(self._asked.samples or len(rows), len(rows)))

    def of_path(self, path: Path) -> Samples:
        paths = texts.files_in(path)
        if len(paths) == 1 and paths[0].suffix.lower() in arrays.SUFFIXES:
            return self.of_arrays(arrays.load(paths[0]))
        if texts.holds_records(paths[0]):
            files = [texts.RecordFile(path) for path in paths]
            return self.of_records(lambda count: texts.read_records(files, count))
        return self.of_text(paths)

    def of_items(self, items: Iterable[Any]) -> Samples:
        listed: Any = items if hasattr(items, "__len__") and hasattr(items, "__getitem__") else list(items)

        def plain(item: Any) -> Any:
            return item.tolist() if isinstance(item, torch.Tensor | np.ndarray) else item

        return self.of_records(
            lambda count: [(f"{self._where}, item {at}", plain(listed[at])) for at in texts.evenly(count, len(listed))]
        )

    def check(self, samples: Samples) -> Samples:
        if not samples.rows:
            raise bad_input(f"{self._where}: it is empty")
        if self._network.takes_text:
            for row in samples.rows:
                row["input_ids"] = arrays.check_tokens(row["input_ids"], self._network, self._where)
            tokens = samples.count_tokens()
            if tokens < _FEWEST_TOKENS:
                raise bad_input(f"{self._where}: it is too short: {tokens} tokens, and {_FEWEST_TOKENS} are the least")
        if len(samples.rows) < (self._asked.samples or 0):
            warn(f"{self._where} has only {len(samples.rows)} of the {self._asked.samples} samples asked for")
        return samples


def read(
    asked: Settings, network: Network, source: Source, purpose: str, usual_tokens: int, progress: Progress
) -> Samples:
    """`usual_tokens` is how much to take unless the user has said."""
    data = asked.data
    is_path = isinstance(data, str | os.PathLike) and not asked.is_self
    reader = _Reader(network, asked, usual_tokens, os.fspath(data) if is_path else f"the {purpose} data")
    if asked.is_self:
        reader.need_text_model()
        if reader.count * reader.length < _FEWEST_TOKENS:
            raise _native.invalid(f"the samples are too short: they must hold {_FEWEST_TOKENS} tokens in all")
        return writing.write(network, source, reader.count, reader.length, purpose, asked.seed or 0, progress)
    if is_path:
        return reader.check(reader.of_path(Path(data)))
    if isinstance(data, Mapping | torch.Tensor | np.ndarray):
        return reader.check(reader.of_arrays(data))
    if isinstance(data, bytes) or not isinstance(data, Iterable):
        raise _native.invalid(f"the {purpose} data must be 'self', a path, a list of texts or chats, or arrays")
    return reader.check(reader.of_items(data))
