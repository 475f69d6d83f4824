"""A whole calibrated job, in an order that makes every refusal before the output is touched."""

import os
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from clquant._budget import open_budget
from clquant._context import Context, Progress
from clquant._errors import QuantizationWarning, warn
from clquant._forward import data, sensitivity
from clquant._forward.calibration import Outcome, calibrate, watch
from clquant._forward.data import Settings
from clquant._forward.network import Network, quietly
from clquant._forward.samples import Samples
from clquant._job import Job, JobRequest, Source, nearest_folder
from clquant._native import invalid, lib

_FEWEST_USUAL_TOKENS = 32768
_USUAL_TOKENS_PER_INPUT = 8
_LAYER_WEIGHT = re.compile(r"\.\d+\..*weight$")


@dataclass
class Calibrated:
    """A job with every stage written, the record that identifies it, and what finishing it needs."""

    request: JobRequest
    job: Job
    record: dict[str, Any]
    outcome: Outcome


@contextmanager
def _without_warnings() -> Iterator[None]:
    """For what is opened early. Opening the real one says the same."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", QuantizationWarning)
        yield


def _usual_tokens(source: Source) -> int:
    """It owes nothing to the plan, so that a recipe gets the data of the job that made it."""
    shapes = (tensor.shape for name, tensor in source.tensors.items() if _LAYER_WEIGHT.search(name))
    widest = max((shape[-1] for shape in shapes if len(shape) == 2), default=0)
    return max(_FEWEST_USUAL_TOKENS, _USUAL_TOKENS_PER_INPUT * widest)


def _describe(settings: Settings, samples: Samples, network: Network) -> dict[str, Any]:
    record: dict[str, Any] = {"sha256": samples.sha256(), "samples": len(samples.rows)}
    if network.takes_text:
        record["sample_length"] = max(len(row["input_ids"]) for row in samples.rows)
        record["tokens"] = samples.count_tokens()
    return (
        {"data": "self", "seed": int(settings.seed or 0), **record} if settings.is_self else {"data": "given", **record}
    )


class _Calibrator:
    """It reads the data once, for every output."""

    def __init__(self, context: Context, settings: Settings, progress: Progress, stack: ExitStack) -> None:
        self._context, self._settings, self._progress, self._stack = context, settings, progress, stack
        self._samples: Samples | None = None
        self.record: dict[str, Any] = {}

    def _prepare(self, source: Source) -> tuple[Network, Samples]:
        network = Network(source, self._settings.model_in_memory, self._settings.tokenizer)
        if self._samples is None:
            tokens = _usual_tokens(source)
            self._samples = data.read(self._settings, network, source, "calibration", tokens, self._progress)
            self.record = _describe(self._settings, self._samples, network) | self.record
        return network, self._samples

    def choose(self, request: JobRequest) -> list[JobRequest]:
        """The record takes room in the output, so the budget is opened again once that is known."""
        scratch = Path(tempfile.gettempdir()) if request.output is None else nearest_folder(Path(request.output))
        with ExitStack() as stack:
            with _without_warnings():
                early = stack.enter_context(open_budget(self._context, request, {}))
            network, samples = self._prepare(early.source)
            budget = stack.enter_context(open_budget(self._context, request, self.record))
            for found in sensitivity.measure(network, samples, budget.matrices, scratch, self._progress):
                budget.add_sensitivity(found.name, found.rows, found.columns)
            return budget.choose(self._progress)

    def plan(self, request: JobRequest) -> Calibrated:
        job = self._stack.enter_context(request.open(self._context, self.record, dry_run=True))
        return Calibrated(request, job, self.record, Outcome(0))

    def calibrate(self, request: JobRequest) -> Calibrated:
        assert request.output is not None
        with _without_warnings():
            plan = self.plan(request).job
        network, samples = self._prepare(plan.source)
        stages = watch(plan, network, samples) if plan.quantized or not request.recipe else []
        job = self._stack.enter_context(request.open(self._context, self.record))
        job.wants_positive_scales = "positive_scales" in self.record
        outcome = calibrate(job, network, samples, stages, nearest_folder(Path(request.output)), self._progress)
        return Calibrated(request, job, self.record, outcome)


@contextmanager
def calibrated(
    context: Context, request: JobRequest, settings: Settings, progress: Progress
) -> Iterator[list[Calibrated]]:
    """Gives a job for each output. The caller finishes them together, so that a killed run can resume them all."""
    is_path = isinstance(settings.data, str | os.PathLike) and not settings.is_self
    if is_path and request.output and Path(settings.data).resolve().is_relative_to(Path(request.output).resolve()):
        raise invalid(f"{request.output}: the output would replace the calibration data {settings.data}")
    rule = request.fields.get("scale_rule")
    if rule and rule not in (lib.CLQ_RULE_SEARCH, lib.CLQ_RULE_SIGNED):
        warn("the scale rule is only for layers that calibration does not reach; it searches for the others' scales")
    with ExitStack() as stack:
        calibrator = _Calibrator(context, settings, progress, stack)
        if rule and rule != lib.CLQ_RULE_SIGNED:
            calibrator.record["positive_scales"] = True
        with quietly(), torch.inference_mode(False), torch.no_grad():
            requests = calibrator.choose(request) if request.fields.get("sizes") else [request]
            made = list(map(calibrator.plan if request.fields.get("dry_run") else calibrator.calibrate, requests))
        yield made
