"""The magnitudes that static scales must cover: of each matrix's input, and of the keys and values in the cache."""

import re
from collections.abc import Collection
from typing import Any

import torch
from transformers import DynamicCache

from clquant._calibrate import Calibrator
from clquant._errors import unsupported
from clquant._forward.network import Network
from clquant._forward.stages import Stage, without_expert
from clquant._job import Job

_LEAST_INT8_DB = 22
_FEWEST_VALUES_TO_JUDGE = 10000


def check_inputs_are_reached(job: Job, stages: list[Stage]) -> None:
    if unreached := sorted(job.needs_input_amax.difference(name for stage in stages for name in stage.names)):
        raise unsupported(
            f"{unreached[0]}: the calibration data never reaches it, so it can have no static activation scale; "
            "leave it alone with --ignore, or use dynamic activations"
        )


class InputRanges:
    """A layer's experts share one range, so that one with few tokens or none has a sound scale too."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._amaxes: dict[str, float] = {}
        self._calibrator: Calibrator | None = None
        self.with_outliers: list[str] = []

    def observe(self, stage: Stage, inputs: torch.Tensor) -> None:
        if len(inputs) and not self._job.needs_input_amax.isdisjoint(stage.names):
            self._calibrator = self._calibrator or Calibrator(device=self._job.context)
            self._calibrator.observe("input", inputs)

    def end_stage(self, stage: Stage) -> None:
        """Nothing is clipped: a language model's few very large activations are the ones that it needs most."""
        if self._calibrator:
            found = self._calibrator.histogram("input")
            for key in map(without_expert, stage.names):
                self._amaxes[key] = max(self._amaxes.get(key, 0.0), -found.min, found.max)
            is_int8 = self._job.format_of(stage.names)["scheme"] == "int8"
            if is_int8 and found.count >= _FEWEST_VALUES_TO_JUDGE:
                sqnr_db = self._calibrator.compute("minmax")["input"].sqnr_db
                self.with_outliers += [stage.names[0]] * (sqnr_db is not None and sqnr_db < _LEAST_INT8_DB)
        self._calibrator = None

    def amaxes(self) -> dict[str, float]:
        return {name: self._amaxes[without_expert(name)] for name in sorted(self._job.needs_input_amax)}


class CacheRanges:
    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._amaxes: dict[tuple[int, str], float] = {}

    def arguments(self, network: Network) -> dict[str, Any]:
        """Gives a pass a cache that keeps nothing and only looks. It sees the keys after the rotary embedding."""
        if not self._names:
            return {}

        def update(keys: torch.Tensor, values: torch.Tensor, layer: int, *_args: Any, **_kwargs: Any) -> Any:
            for kind, states in (("k", keys), ("v", values)):
                self._amaxes[layer, kind] = max(self._amaxes.get((layer, kind), 0.0), float(states.abs().max()))
            return keys, values

        cache = DynamicCache()
        cache.update = update
        return {"use_cache": True, "cache" if "cache" in network.parameters else "past_key_values": cache}

    def amaxes(self) -> dict[str, float]:
        found = {}
        for name in sorted(self._names):
            parts = re.fullmatch(r".*\.(\d+)\.(?:.*\.)?([kv])[^.]*\.weight", name)
            if not parts or (int(parts[1]), parts[2]) not in self._amaxes:
                raise unsupported(f"{name}: clquant cannot see what it puts in the cache, so --kv-cache cannot be used")
            found[name] = self._amaxes[int(parts[1]), parts[2]]
        return found
