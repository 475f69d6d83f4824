"""Data that is numbers already: token ids, or the inputs of a model that does not take text."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from clquant._errors import bad_input
from clquant._forward.network import Network
from clquant._forward.samples import Sample, Samples
from clquant._forward.texts import evenly

SUFFIXES = (".npy", ".safetensors")


def load(path: Path) -> Any:
    try:
        return np.load(path, mmap_mode="c") if path.suffix.lower() == ".npy" else load_file(path)
    except (ValueError, EOFError, OSError, SafetensorError) as error:
        cause = "it is empty" if path.stat().st_size == 0 else f"it is not a {path.suffix} file of numbers: {error}"
        raise bad_input(f"{path}: {cause}") from None


def _as_tensor(values: Any, where: str) -> torch.Tensor:
    if isinstance(values, torch.Tensor):
        return values.detach().cpu()
    try:
        array = np.asarray(values)
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), copy=not array.flags.writeable))
    except (TypeError, ValueError):
        raise bad_input(f"{where}: it is not an array of numbers, with rows of one length") from None


def _named(data: Any, network: Network, where: str) -> dict[str, torch.Tensor]:
    if not isinstance(data, Mapping) or (len(data) == 1 and not network.parameters.keys() & data.keys()):
        data = {network.main_input: next(iter(data.values())) if isinstance(data, Mapping) else data}
    if network.main_input not in data:
        raise bad_input(f"{where}: the model takes '{network.main_input}', but the data has only {sorted(data)}")
    if network.config.is_encoder_decoder and not network.takes_text and "decoder_input_ids" not in data:
        raise bad_input(f"{where}: the model's decoder needs 'decoder_input_ids' too, so give both in safetensors")
    wanted = [name for name in sorted(data) if name in network.parameters and name != "labels"]
    return {name: _as_tensor(data[name], f"{where}: '{name}'") for name in wanted}


def check_tokens(tokens: torch.Tensor, network: Network, where: str) -> torch.Tensor:
    if tokens.is_floating_point() or tokens.is_complex() or tokens.dtype == torch.bool:
        raise bad_input(f"{where}: token ids are integers, but these are {str(tokens.dtype).removeprefix('torch.')}")
    tokens, vocabulary = tokens.long(), network.text_config.vocab_size
    if len(outside := tokens[(tokens < 0) | (tokens >= vocabulary)]):
        raise bad_input(f"{where}: the token id {int(outside[0])} is not in the model's vocabulary of {vocabulary}")
    return tokens


def _unpadded(row: Sample, network: Network) -> Sample:
    """Drops what the mask hides, or without a mask, the padding token's runs at either end."""
    main = row[network.main_input]
    mask = row.pop("attention_mask", None)
    if mask is None and network.takes_text:
        pads = (getattr(owner, "pad_token_id", None) for owner in (network.tokenizer, network.text_config))
        is_text = main != next((pad for pad in pads if pad is not None), -1)
        mask = is_text.cumsum(0).bool() & is_text.flip(0).cumsum(0).flip(0).bool()
    if mask is not None and mask.shape != main.shape[:1]:
        return {**row, "attention_mask": mask}
    if mask is not None:
        aligned = [name for name in row if row[name].shape[:1] == mask.shape and not name.startswith("decoder_")]
        row.update({name: row[name][mask.bool()] for name in aligned})
    if "decoder_attention_mask" in row and "decoder_input_ids" in row:
        row["decoder_input_ids"] = row["decoder_input_ids"][row.pop("decoder_attention_mask").bool()]
    return row


def samples_of(
    data: Any, network: Network, count: int | None, length: int | None, where: str
) -> Samples | torch.Tensor:
    """By default every row, whole. One long run of token ids is given back as it is, to be cut like a text."""
    arrays = _named(data, network, where)
    main = arrays[network.main_input]
    if main.numel() == 0:
        raise bad_input(f"{where}: it is empty")
    if network.takes_text and main.ndim == 1:
        return main
    if main.ndim < 2 or (network.takes_text and main.ndim != 2):
        raise bad_input(f"{where}: '{network.main_input}' needs a row for each sample, but is {list(main.shape)}")
    if uneven := [name for name, values in arrays.items() if values.shape[:1] != main.shape[:1]]:
        raise bad_input(f"{where}: '{uneven[0]}' does not have a row for each of the {len(main)} samples")
    rows = []
    for index in evenly(count or len(main), len(main)):
        row = {name: values[index] for name, values in arrays.items()}
        for name, values in row.items():
            if name.endswith("input_ids"):
                row[name] = check_tokens(values, network, where)
            elif values.is_floating_point() and not values.isfinite().all():
                raise bad_input(f"{where}: sample {index} of '{name}' holds a NaN or an infinity")
        row = _unpadded(row, network)
        if network.takes_text:
            shape, limit = row["input_ids"].shape, length or network.longest_sample
            row = {name: values[:limit] if values.shape == shape else values for name, values in row.items()}
        if len(row[network.main_input]):
            rows.append(row)
    return Samples(rows)
