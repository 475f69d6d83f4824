"""Calibrating a job: stage by stage, sum the moments, write the matrices, and go on with what was written."""

import functools
import math
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from clquant._checkpoint import StageReport
from clquant._context import Progress
from clquant._errors import Error, unsupported, warn
from clquant._forward.moments import ColumnSquares, Summer, Tokens, rows_of, tokens_at
from clquant._forward.network import Network
from clquant._forward.ranges import CacheRanges, InputRanges, check_inputs_are_reached
from clquant._forward.samples import Samples
from clquant._forward.stages import Stage, find_stages
from clquant._forward.streams import Stream
from clquant._forward.swap import Swap
from clquant._forward.weights import Held, memory_bytes, read_floats
from clquant._job import Job
from clquant._rounding import Moments, Rounding

# These decide the order of torch's sums, and so the output's bytes. They must not depend on the free memory.
BATCH_TOKENS = {"cpu": 4096, "cuda": 8192}
HELD_OUT_TOKENS = 256
# A stage with fewer tokens than this for each input starts to fit their noise.
ENOUGH_TOKENS_PER_INPUT = 2

_RESIDENT_BYTES_ON_CPU = 16 << 20
_JUDGED_ROWS = 1024
_NAMES_SHOWN = 3


@dataclass
class Outcome:
    resumed_bytes: int
    stages: list[StageReport] = field(default_factory=list)
    input_amaxes: dict[str, float] = field(default_factory=dict)
    cache_amaxes: dict[str, float] = field(default_factory=dict)


def rounding_options(stage: Stage, tokens: int, inputs: int, is_embedding: bool) -> dict[str, Any]:
    """Damping keeps the error out of the directions that the data hardly shows, and that other text will."""
    shortfall = max(0.0, 1 - tokens / (ENOUGH_TOKENS_PER_INPUT * inputs))
    if is_embedding:  # its rows are also looked up, where every direction counts alike
        return {"damping": 0.1 + 0.2 * shortfall, "correction": 0.0}
    # The residual stream's drift is mostly noise to a stage, and fitting it needs the most restraint.
    return {"damping": (0.03 if stage.uses_before_addition is None else 0.1) + 0.2 * shortfall}


class _Pass:
    def __init__(self, job: Job, network: Network, samples: Samples, progress: Progress) -> None:
        self._job, self._network, self._samples, self._progress = job, network, samples, progress
        self._batches = samples.batches(BATCH_TOKENS[network.device.type])
        self._held, self._is_quantized = Held(), False
        self._caches = CacheRanges(job.needs_cache_amax)
        self._waiting: dict[str, Stage] = {}
        self._pairs: list[tuple[Stream, Stream]] = []
        self._router: tuple[str, str, Moments | None] | None = None
        self.sums_in_torch = network.device.type != "cpu"

    def _arguments(self, rows: list[int], is_quantized: bool) -> dict[str, Any]:
        arguments = self._network.arguments(self._samples.inputs(rows))
        return {**arguments, **self._caches.arguments(self._network)} if is_quantized else arguments

    def _matrix(self, name: str, is_written: bool) -> torch.Tensor:
        def load() -> torch.Tensor:
            if is_written:
                self._job.run([name])  # one that belongs to no stage is rounded to nearest at its first use
            read = self._job.read_written if is_written else self._job.source.read
            return read_floats(read, name, self._job.source.tensors[name].shape).to(self._network.device)

        return self._held.get((name, is_written), load)

    def _read(self, name: str) -> torch.Tensor:
        """What a resumed job has done already plays no part here, so that it sees the activations of the first run."""
        return self._matrix(name, self._is_quantized and name in self._job.quantized and name not in self._waiting)

    def _advance(self, stream: Stream, stage: Stage | None) -> Any:
        self._is_quantized = stream.is_quantized
        return stream.advance(stage)

    def run(self, stages: list[Stage], scratch: Path) -> Outcome:
        job, network, ranges = self._job, self._network, InputRanges(self._job)
        self._waiting.update({name: stage for stage in stages for name in stage.names})
        network.read = self._read
        outcome = Outcome(sum(tensor.stored_bytes for name, tensor in job.source.tensors.items() if job.is_done(name)))
        is_on_cpu = network.device.type == "cpu"
        with ExitStack() as stack:
            swap = Swap(scratch, _RESIDENT_BYTES_ON_CPU if is_on_cpu else memory_bytes(network.device) // 4)
            stack.enter_context(swap)
            for rows in self._batches:
                original, quantized = (
                    Stream(network, functools.partial(self._arguments, rows, flag), self._waiting, swap, flag)
                    for flag in (False, True)
                )
                stack.callback(original.close)
                stack.callback(quantized.close)
                self._pairs.append((original, quantized))
            # Replaying is quicker than the work that follows, so it counts apart and does not skew the time left.
            replayed = next((at for at, stage in enumerate(stages) if not self._is_done(stage)), len(stages))
            for verb, part in (("replaying ", stages[:replayed]), ("", stages[replayed:])):
                sizes = [sum(job.source.tensors[name].stored_bytes for name in stage.names) for stage in part]
                done, total = 0, sum(sizes)
                for stage, size in zip(part, sizes, strict=True):
                    span = (verb + stage.title, done, size, total)
                    outcome.stages.append(self._run_stage(stage, swap, ranges, span))
                    done += size
                    self._progress(verb + stage.title, done, total)
            for _, quantized in self._pairs if job.needs_cache_amax else ():
                self._advance(quantized, None)
                swap.put_away()
        if ranges.with_outliers:
            warn(
                f"outliers leave a static int8 scale no room for the other inputs of {_listed(ranges.with_outliers)}; "
                "dynamic activations will lose far less"
            )
        outcome.input_amaxes, outcome.cache_amaxes = ranges.amaxes(), self._caches.amaxes()
        return outcome

    def _is_done(self, stage: Stage) -> bool:
        return all(map(self._job.is_done, stage.names))

    def _summer(self, inputs: int, matrix_rows: list[int]) -> Summer:
        return Summer(self._job.context, inputs, matrix_rows, self.sums_in_torch)

    def _run_stage(self, stage: Stage, swap: Swap, ranges: InputRanges, span: tuple[str, int, int, int]) -> StageReport:
        title, done, size, total = span
        shapes = [self._job.source.tensors[name].shape for name in stage.names]
        inputs = shapes[0][1]
        summer = None if self._is_done(stage) else self._summer(inputs, [shape[0] for shape in shapes])
        count, held_out, squares = 0, None, ColumnSquares()
        for index, (original, quantized) in enumerate(self._pairs):
            self._progress(title, done + size * index // len(self._pairs), total)
            if arrival := self._advance(quantized, stage):
                tokens = tokens_at(arrival, None if stage.expert else self._advance(original, stage))
                ranges.observe(stage, tokens.inputs)
                if self._job.saves_importances:
                    squares.add(tokens)
                if index == 0:
                    tokens, held_out = self._hold_out(tokens)
                if summer:
                    summer.add(tokens)
                count += len(tokens)
            swap.put_away()
        ranges.end_stage(stage)
        if squares.count:
            self._job.set_importances(stage.names, squares.means(), squares.count)
        self._held.end_round((name, flag) for name in self._network.table_names for flag in (False, True))
        self._sum_router_inputs(stage, inputs, swap)
        rounding = self._factor(stage, summer, inputs) if summer and count else None
        if rounding:
            self._job.run(stage.names, rounding.handle)
        else:
            self._job.run(stage.names)
        for name in stage.names:
            del self._waiting[name]
        raised = rounding.damping if rounding and rounding.damping_raises else None
        return StageReport(tuple(stage.names), inputs, count, raised, *self._judge(stage, held_out))

    def _hold_out(self, tokens: Tokens) -> tuple[Tokens, Tokens | None]:
        """Takes the end of the first batch, and at most a sixteenth of the data."""
        batch_tokens = self._samples.count_tokens(self._batches[0])
        share = min(batch_tokens / 2, HELD_OUT_TOKENS, self._samples.count_tokens() / 16) / batch_tokens
        kept = len(tokens) - int(len(tokens) * share)
        # An index, unlike a slice, makes a copy that the swap file leaves alone.
        return tokens[:kept], tokens[torch.arange(kept, len(tokens))] if kept < len(tokens) else None

    def _sum_router_inputs(self, stage: Stage, inputs: int, swap: Swap) -> None:
        """At a layer's first expert, every pass still holds what its router read: all of the layer's tokens."""
        if not stage.expert or (self._router and self._router[0] == stage.expert[0]):
            return
        summer = self._summer(inputs, [])
        for _, stream in self._pairs:
            if stream.router_inputs is not None and stream.router_inputs.shape[-1] == inputs:
                swap.fetch([stream.router_inputs.untyped_storage()])
                summer.add(Tokens(rows_of(stream.router_inputs)))
                swap.put_away()
        self._router = (stage.expert[0], stage.names[0].rsplit(".", 2)[1], summer.finish() if summer.count else None)

    def _factor(self, stage: Stage, summer: Summer, inputs: int) -> Rounding:
        moments, tokens = summer.finish(), summer.count
        lacking = ENOUGH_TOKENS_PER_INPUT * inputs - tokens
        if stage.expert and self._router and lacking > 0:
            _, reader, everyone = self._router
            if everyone and stage.names[0].rsplit(".", 2)[1] == reader:
                moments.blend(everyone, min(1.0, lacking / everyone.tokens))
                tokens += min(lacking, everyone.tokens)
        is_embedding = not self._network.table_names.isdisjoint(stage.names)
        try:
            options = self._job.format_of(stage.names) | rounding_options(stage, tokens, inputs, is_embedding)
            return Rounding(moments, positive_scales=self._job.wants_positive_scales, **options)
        except Error as error:
            raise type(error)(f"{stage.title}: {error}", error.status) from None

    def _judge(self, stage: Stage, tokens: Tokens | None) -> tuple[float | None, float | None]:
        """The signal to noise of the stage's output on the tokens kept out: as written, and if rounded plainly."""
        if not tokens:
            return None, None
        signal, noises = 0.0, [0.0, 0.0]
        for name in stage.names:
            original, written = (self._matrix(name, flag)[:_JUDGED_ROWS] for flag in (False, True))
            plain = self._job.round_to_nearest(name, original.cpu()).to(original.device)
            wanted = tokens.outputs_wanted(original)
            signal += tokens.weighted_squares(wanted)
            for at, rounded in enumerate((written, plain)):
                noises[at] += tokens.weighted_squares(tokens.outputs(rounded) - wanted)
        written_db, plain_db = (10 * math.log10(signal / noise) if signal and noise else None for noise in noises)
        return written_db, plain_db


def _listed(names: list[str]) -> str:
    shown = ", ".join(name.removesuffix(".weight") for name in names[:_NAMES_SHOWN])
    return shown + (f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else "")


def _warn_of(outcome: Outcome, job: Job, network: Network) -> None:
    reached = {name for stage in outcome.stages if stage.tokens for name in stage.names}
    if unreached := sorted(job.quantized - reached - network.table_names):
        warn(f"no calibration token reached these layers, so they were rounded without data: {_listed(unreached)}")
    dense = [stage for stage in outcome.stages if not Stage(list(stage.names)).expert]
    if starved := [stage for stage in dense if 0 < stage.tokens < ENOUGH_TOKENS_PER_INPUT * stage.inputs]:
        widest = max(starved, key=lambda stage: stage.inputs)
        warn(
            f"too little calibration data: {_listed([widest.names[0]])} has {widest.inputs} inputs and saw "
            f"{widest.tokens} tokens, and fewer than twice its inputs may overfit. Use more samples, or longer ones"
        )
    if raised := [stage for stage in outcome.stages if stage.raised_damping]:
        most = max(stage.raised_damping or 0 for stage in raised)
        names = _listed([stage.names[0] for stage in raised])
        warn(f"the damping was raised, to as much as {most:g}, for Hessians that were not positive definite: {names}")
    if worse := [stage.names[0] for stage in dense if stage.is_worse_than_plain]:
        warn(f"on tokens kept out of the calibration, these layers do worse than with plain rounding: {_listed(worse)}")


def watch(plan: Job, network: Network, samples: Samples) -> list[Stage]:
    """Runs one sample, to find the stages and whatever stands in the job's way."""
    model, caches = network.model, CacheRanges(plan.needs_cache_amax)
    longest = max(range(len(samples.rows)), key=lambda row: samples.count_tokens([row]))
    arguments = {**network.arguments(samples.inputs([longest])), **caches.arguments(network)}
    try:
        stages = find_stages(network, arguments, plan.quantized)
    except Error:
        raise
    except (RuntimeError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise unsupported(f"{network.path}: {type(model).__name__} fails on the calibration data: {error}") from error
    if not stages:
        raise unsupported(f"{network.path}: the calibration data reaches none of the layers to be quantized")
    caches.amaxes()
    check_inputs_are_reached(plan, stages)
    return stages


def calibrate(
    job: Job, network: Network, samples: Samples, stages: list[Stage], scratch: Path, progress: Progress
) -> Outcome:
    """Writes every stage. The caller sets the amaxes and finishes the job."""
    outcome = _Pass(job, network, samples, progress).run(stages, scratch)
    job.run(sorted(job.quantized))
    _warn_of(outcome, job, network)
    if job.saves_importances:
        job.save_importances()
    return outcome
