"""Text that a model writes itself, so that calibration and evaluation need no data set."""

import hashlib
from typing import Any

import torch
from transformers.cache_utils import DynamicLayer

from clquant._context import Progress
from clquant._errors import InputError, warn
from clquant._forward import weights
from clquant._forward.network import Network
from clquant._forward.products import Products
from clquant._forward.samples import Samples
from clquant._job import Source
from clquant._native import lib

WRITING = "writing text"
_BATCH_ROWS = 32


def _generator(purpose: str, seed: int) -> torch.Generator:
    """No seed gives evaluation the text of a calibration."""
    digest = hashlib.sha256(f"{purpose} {seed}".encode()).digest()
    return torch.Generator().manual_seed(int.from_bytes(digest[:7], "little"))


def _ordinary_tokens(network: Network) -> torch.Tensor:
    config, tokenizer = network.text_config, network.tokenizer
    is_ordinary = torch.ones(
        min(config.vocab_size, len(tokenizer)) if tokenizer else config.vocab_size, dtype=torch.bool
    )
    special = [*tokenizer.all_special_ids, *tokenizer.added_tokens_decoder] if tokenizer else []
    for name in ("bos_token_id", "eos_token_id", "pad_token_id"):
        ids = getattr(config, name, None)
        special += [] if ids is None else ids if isinstance(ids, list) else [ids]
    is_ordinary[[token for token in special if 0 <= token < len(is_ordinary)]] = False
    return is_ordinary.nonzero()[:, 0]


def _reserve(layer: Any, length: int) -> None:
    """transformers copies a layer's whole cache for each new token, which would take most of the time."""
    stores = [states.new_empty(*states.shape[:2], length, states.shape[3]) for states in (layer.keys, layer.values)]

    def append(keys: torch.Tensor, values: torch.Tensor, start: int) -> tuple[torch.Tensor, torch.Tensor]:
        end = start + keys.shape[2]
        stores[0][:, :, start:end], stores[1][:, :, start:end] = keys, values
        layer.keys, layer.values = (store[:, :, :end] for store in stores)
        return layer.keys, layer.values

    append(layer.keys, layer.values, 0)
    layer.update = lambda keys, values, *_args, **_kwargs: append(keys, values, layer.keys.shape[2])


def _continue(network: Network, rows: torch.Tensor, draws: torch.Tensor, advance: Any) -> torch.Tensor:
    """Samples at temperature 1. `draws` has a uniform number for each new token."""
    state: dict[str, Any] = {}
    cache_names = ["past_key_values", "cache", *(() if "cache_position" in network.parameters else ["cache_params"])]
    for draw in draws.T:
        new = {"input_ids": rows[:, -1:] if state else rows, "use_cache": True, **state}
        with Products():
            output = network.model(**new)
        # A model whose cache needs more than being handed back reads the whole text again.
        caches = {name: cache for name, cache in output.items() if name in cache_names}
        for cache in () if state else caches.values():
            for layer in getattr(cache, "layers", ()):
                if type(layer) is DynamicLayer and layer.keys is not None and layer.keys.ndim == 4:
                    _reserve(layer, rows.shape[1] + draws.shape[1])
        state = caches
        sums = output.logits[:, -1].float().softmax(-1).cumsum(-1)
        if not sums[:, -1].isfinite().all():
            message = f"{network.path}: its logits hold a NaN or an infinity, so it cannot write text"
            raise InputError(message, lib.CLQ_NOT_FINITE)
        chosen = torch.searchsorted(sums, draw[:, None] * sums[:, -1:]).clamp_(max=sums.shape[1] - 1)
        rows = torch.cat([rows, chosen], 1)
        advance(len(rows))
    return rows.cpu()


def write(
    network: Network, source: Source, count: int, length: int, purpose: str, seed: int, progress: Progress
) -> Samples:
    generator, ordinary = _generator(purpose, seed), _ordinary_tokens(network)
    before, after = (torch.tensor(tokens, dtype=torch.int64).expand(count, -1) for tokens in network.frame)
    if not network.writes_text:
        warn(f"{network.path} cannot write text, so random words of its vocabulary stand in. Real text is better")
        # Vocabularies put common words early, so the draws lean that way.
        draws = torch.rand(count, max(length - before.shape[1] - after.shape[1], 1), generator=generator)
        return Samples.of_tokens(torch.cat([before, ordinary[(draws.square() * len(ordinary)).long()], after], 1))
    starts = torch.cat([before, ordinary[torch.randint(len(ordinary), (count, 1), generator=generator)]], 1)
    draws = torch.rand(count, max(length - starts.shape[1], 0), generator=generator)
    done = 0

    def advance(tokens: int) -> None:
        nonlocal done
        done += tokens
        progress(WRITING, done, draws.numel())

    f32_bytes = 4 * sum(torch.Size(tensor.shape).numel() for tensor in source.tensors.values())
    streaming = network.read
    network.read = weights.resident(source, network.device, f32_bytes > weights.memory_bytes(network.device) / 2)
    try:
        parts = zip(*(whole.to(network.device).split(_BATCH_ROWS) for whole in (starts, draws)), strict=True)
        return Samples.of_tokens(row for rows, part in parts for row in _continue(network, rows, part, advance))
    finally:
        network.read = streaming
