"""A whole calibrated job, in an order that makes every refusal before the output is touched."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from clquant._context import Context, Progress
from clquant._errors import QuantizationWarning, warn
from clquant._forward import data
from clquant._forward.calibration import Outcome, calibrate, watch
from clquant._forward.data import Settings
from clquant._forward.network import Network, quietly
from clquant._forward.samples import Samples
from clquant._job import Job, JobRequest, nearest_folder
from clquant._native import invalid, lib

_FEWEST_USUAL_TOKENS = 32768
_USUAL_TOKENS_PER_INPUT = 8


def _read_samples(settings: Settings, plan: Job, network: Network, progress: Progress) -> Samples:
    widest = max((plan.source.tensors[name].shape[-1] for name in plan.quantized), default=0)
    tokens = max(_FEWEST_USUAL_TOKENS, _USUAL_TOKENS_PER_INPUT * widest)
    return data.read(settings, network, plan.source, "calibration", tokens, progress)


def _record(settings: Settings, samples: Samples, network: Network) -> dict[str, Any]:
    record: dict[str, Any] = {"sha256": samples.sha256(), "samples": len(samples.rows)}
    if network.takes_text:
        record["sample_length"] = max(len(row["input_ids"]) for row in samples.rows)
        record["tokens"] = samples.count_tokens()
    return (
        {"data": "self", "seed": int(settings.seed or 0), **record} if settings.is_self else {"data": "given", **record}
    )


@contextmanager
def calibrated(
    context: Context, request: JobRequest, settings: Settings, progress: Progress
) -> Iterator[tuple[Job, dict[str, Any], Outcome]]:
    """Gives the job with every stage written, the record that identifies it, and what finishing it needs."""
    assert request.output is not None
    is_path = isinstance(settings.data, str | os.PathLike) and not settings.is_self
    if is_path and Path(settings.data).resolve().is_relative_to(Path(request.output).resolve()):
        raise invalid(f"{request.output}: the output would replace the calibration data {settings.data}")
    rule = request.fields.get("scale_rule")
    if rule and rule not in (lib.CLQ_RULE_SEARCH, lib.CLQ_RULE_SIGNED):
        warn("the scale rule is only for layers that calibration does not reach; it searches for the others' scales")
    with ExitStack() as stack:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", QuantizationWarning)  # opening the real job says the same
            plan = stack.enter_context(request.open(context))
        with quietly(), torch.inference_mode(False), torch.no_grad():
            network = Network(plan.source, settings.model_in_memory, settings.tokenizer)
            samples = _read_samples(settings, plan, network, progress)
            stages = watch(plan, network, samples)
            record = _record(settings, samples, network)
            if rule and rule != lib.CLQ_RULE_SIGNED:
                record["positive_scales"] = True
            job = stack.enter_context(request.open(context, record))
            job.wants_positive_scales = "positive_scales" in record
            outcome = calibrate(job, network, samples, stages, nearest_folder(Path(request.output)), progress)
        yield job, record, outcome
