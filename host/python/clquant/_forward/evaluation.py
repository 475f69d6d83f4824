"""Running the original and each quantized model on the same batches, a matrix at a time."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from clquant._context import Progress
from clquant._errors import Error, InputError, bad_input, unsupported
from clquant._evaluate import Evaluation, Score
from clquant._forward import data, weights
from clquant._forward.data import Settings as Settings
from clquant._forward.network import HEAD, TOKEN_TABLE, Network, quietly
from clquant._forward.products import Products
from clquant._forward.samples import Sample
from clquant._job import Source
from clquant._native import lib

_USUAL_TOKENS = 8192
# Two models' logits for a batch are held at once.
_BATCH_TOKENS = {"cpu": 1024, "cuda": 4096}
# A probability below e^-80 adds nothing, and would be a subnormal number, which is slow.
_LEAST_LOG = -80.0


def kind_of(network: Network) -> str:
    name = type(network.model).__name__
    if network.model.can_generate():
        return "language model"
    return "classifier" if "Classification" in name and network.config.num_labels > 1 else "encoder"


def _reader(original: Source, other: Source, network: Network) -> weights.Reader:
    """Gives the other model's tensor for each of the original's names."""
    read, prefix = weights.streaming(other, network.device), f"{network.model.base_model_prefix}."
    tied = list(network.table_names) if network.ties_head else []

    def read_matching(name: str) -> torch.Tensor:
        shape = original.tensors[name].shape
        spellings = [name, prefix + name, name.removeprefix(prefix), *(tied if "lm_head" in name else ())]
        # A GGUF file holds only the language model of one that has a tower too.
        spellings.append(re.sub(r"^(model\.)?language_model\.(model\.)?", "model.", name))
        found = next((spelling for spelling in spellings if spelling in other.tensors), None)
        if found is None or other.tensors[found].shape != shape:
            cause = "lacks" if found is None else "has another shape for"
            raise bad_input(f"{other.path}: it {cause} '{name}', so it was not made from {original.path}")
        return read(found)

    return read_matching


def outputs_of(network: Network, kind: str, inputs: Sample, path: Any, products: Products) -> torch.Tensor:
    """Logits, or for an encoder one embedding for each sample."""
    model = network.model.base_model if kind == "encoder" else network.model
    try:
        with products:
            output = model(**network.arguments(inputs))
        values = output.last_hidden_state.flatten(1, -2).mean(1) if kind == "encoder" else output.logits
    except Error:
        raise
    except (RuntimeError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise unsupported(f"{path}: {type(model).__name__} fails on the data: {error}") from error
    if values.amax(-1).isfinite().all():
        return values
    raise InputError(f"{path}: its outputs hold a NaN or an infinity", lib.CLQ_NOT_FINITE)


def _measure(kind: str, expected: torch.Tensor, actual: torch.Tensor, tokens: Any) -> dict[str, torch.Tensor]:
    """The values of each measure for one sample."""
    if kind == "encoder":
        return {"cosine": torch.cosine_similarity(expected.double(), actual.double(), 0)}
    is_original = actual is expected
    actual = actual.log_softmax(-1)
    found = {} if tokens is None else {"loss": -actual[:-1].gather(1, tokens[1:, None].to(actual.device))}
    if not is_original:
        expected = expected.log_softmax(-1).clamp_(min=_LEAST_LOG)
        found["agreement"] = expected.argmax(-1) == actual.argmax(-1)
        difference = torch.sub(expected, actual.clamp_(min=_LEAST_LOG), out=actual)
        found["kl"] = difference.mul_(expected.exp_()).sum(-1).clamp_(min=0)
    return found


def _standard_error(samples: list[torch.Tensor]) -> float | None:
    """The tokens of one sample are alike, so each sample counts as one draw."""
    if len(samples) < 2:
        return None
    mean, count = torch.cat(samples).mean(), sum(map(len, samples))
    squares = sum(float((sample - mean).sum()) ** 2 for sample in samples)
    return math.sqrt(squares * len(samples) / (len(samples) - 1)) / count


def _score(source: Source, weight_count: int, measures: dict[str, list[torch.Tensor]]) -> Score:
    size = sum(tensor.stored_bytes for tensor in source.tensors.values())
    joined = {name: torch.cat(values) for name, values in measures.items()}
    fields: dict[str, Any] = {}
    if "kl" in joined:
        fields.update(kl_divergence=float(joined["kl"].mean()), kl_error=_standard_error(measures["kl"]))
        fields.update(kl_99=float(joined["kl"].quantile(0.99)), agreement=float(joined["agreement"].mean()))
    if len(joined.get("loss", ())):
        fields.update(perplexity=float(joined["loss"].mean().clamp(max=700).exp()))
    if "cosine" in joined:
        fields.update(cosine=float(joined["cosine"].mean()), least_cosine=float(joined["cosine"].min()))
    return Score(os.fspath(source.path), size, 8 * size / weight_count, **fields)


def run(original: Source, others: Sequence[Source], settings: Settings, progress: Progress) -> Evaluation:
    weight_count = sum(math.prod(tensor.shape) for tensor in original.tensors.values())
    # A head that was untied to be quantized must not be read from the embeddings.
    if original.tensors.keys() & {HEAD, TOKEN_TABLE} == {TOKEN_TABLE} and any(HEAD in one.tensors for one in others):
        original.repeat(TOKEN_TABLE, HEAD)
    with quietly(), torch.no_grad():
        network = Network(original, settings.model_in_memory, settings.tokenizer)
        kind, sources = kind_of(network), [original, *others]
        readers = [network.read, *(_reader(original, other, network) for other in others)]
        samples = data.read(settings, network, original, "evaluation", _USUAL_TOKENS, progress)
        measures: list[dict[str, list[torch.Tensor]]] = [defaultdict(list) for _ in sources]
        done, total = 0, samples.count_tokens() * len(sources)
        for rows in samples.batches(_BATCH_TOKENS[network.device.type]):
            inputs, expected = samples.inputs(rows), None
            for source, network.read, found in zip(sources, readers, measures, strict=True):
                progress(os.fspath(source.path), done, total)
                actual = outputs_of(network, kind, inputs, source.path, Products()).unbind()
                expected = expected or actual
                for at, pair in enumerate(zip(expected, actual, strict=True)):
                    tokens = inputs["input_ids"][at] if kind == "language model" and network.writes_text else None
                    for name, values in _measure(kind, *pair, tokens).items():
                        found[name].append(values.reshape(-1).double().cpu())
                done += samples.count_tokens(rows)
        progress("", total, total)
    scores = [_score(source, weight_count, found) for source, found in zip(sources, measures, strict=True)]
    return Evaluation(
        kind, len(samples.rows), samples.count_tokens() if network.takes_text else None, scores[0], scores[1:]
    )
