"""How far quantized models' outputs are from the original's."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from clquant import _in_memory, _native
from clquant._context import DeviceLike, Progress, context_for
from clquant._job import open_source
from clquant._native import FilePath


@dataclass(frozen=True)
class Score:
    """One model. A measure that does not apply to its kind is None.

    `kl_divergence` is the mean in nats a token, `kl_error` its standard error and `kl_99` the 99th percentile.
    `agreement` is the share of top tokens or classes that are the original's. `cosine` is the mean over samples,
    between embeddings averaged over their tokens.
    """

    path: str
    bytes: int
    bits_per_weight: float
    kl_divergence: float | None = None
    kl_error: float | None = None
    kl_99: float | None = None
    agreement: float | None = None
    perplexity: float | None = None
    cosine: float | None = None
    least_cosine: float | None = None


@dataclass(frozen=True)
class Evaluation:
    """`kind` is "language model", "classifier" or "encoder". Only weights are quantized: activations stay f32."""

    kind: str
    samples: int
    tokens: int | None
    original: Score
    quantized: list[Score]

    def plot(self, path: FilePath, *, force: bool = False) -> None:
        """Draws each model's loss against its bits a weight, as SVG."""
        from clquant import _evaluation_plot

        _evaluation_plot.save(self, path, force)


def evaluate(
    original: FilePath | Any,
    quantized: FilePath | Iterable[FilePath],
    *,
    text: Any = "self",
    samples: int | None = None,
    sample_length: int | None = None,
    seed: int | None = None,
    tokenizer: Any = None,
    progress: Progress | None = None,
    device: DeviceLike = "auto",
) -> Evaluation:
    """Runs the models on the same data, as `clquant evaluate` does. It needs the extra `clquant[transformers]`.

    `original` may be a transformers model in memory. `text` is anything that `quantize_checkpoint` takes as its
    `calibration`; "self" is text that the original writes, and never that of a calibration.
    """
    from clquant._forward import evaluation

    paths = [quantized] if isinstance(quantized, str | os.PathLike) else list(quantized)
    if not paths:
        raise _native.invalid("name at least one quantized model")
    context = context_for(device)
    with ExitStack() as stack:
        folder = stack.enter_context(_in_memory.as_path(original, tokenizer, None))
        first, *others = (stack.enter_context(open_source(context, path)) for path in (folder, *paths))
        in_memory = None if _in_memory.is_path(original) else original
        settings = evaluation.Settings(text, samples, sample_length, seed, in_memory, tokenizer)
        return evaluation.run(first, others, settings, progress or (lambda *_: None))
