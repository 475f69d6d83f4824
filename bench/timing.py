"""Timing and tables for the comparisons."""

import os
import re
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

THREADS = len(os.sched_getaffinity(0))


def median_seconds(contenders: Mapping[str, Callable[[], object]], rounds: int = 9) -> dict[str, float]:
    """Times the contenders in turn, after a warm-up, so that a noisy moment costs them all alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def machine() -> str:
    text = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", text)
    vectors = next((name for name in ("avx512_vnni", "avx512bw", "avx2") if name in text), "no AVX2")
    return f"{model[1] if model else 'unknown processor'}, {THREADS} cores, {vectors}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title} ({machine()})\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
