"""Running a whole program, for its wall time and its peak memory."""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

COMMAND = Path(os.environ["CLQUANT_NATIVE_DIR"]) / "clquant"
MIB = 1 << 20


@dataclass
class Run:
    seconds: float
    peak_mib: float
    output: str


def run(*arguments: object) -> Run:
    """GNU time measures the memory, since a child of this process would start with this one's peak."""
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        command = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        if done.returncode:
            raise RuntimeError(f"{arguments} failed:\n{done.stderr}")
        return Run(seconds, int(peak.read()) / 1024, done.stdout)
