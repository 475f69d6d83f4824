"""Runs the self-test, and a real model, on other vendors' drivers."""

import hashlib
import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from scripts.kernel_checks.compilers import Fault, run

PLAIN_SCHEMES = "mxfp4,int4,fp8"
ROUNDED_SCHEMES = ("int4", "nvfp4", "Q4_1")


@dataclass(frozen=True)
class Driver:
    launcher: tuple[str, ...]  # goes before a command
    platform: str = ""
    quick_subset: str = "."  # the variants that are tested by default


PLATFORMS = {"pocl": "Portable", "intel": "Intel", "rusticl": "rusticl", "rusticl-new": "rusticl"}
QUICK_SUBSETS = {
    # What a CPU chooses.
    "pocl": r"^(?!gemm|.*(portable|local_|octet|work_group|stand_in|avx512$|float_tile|gguf_quantize.run))",
    # The same, and the kernels that its vectorizer broke.
    "intel": r"batch_per|stretch_per|block_per_lane|private_copies|matmul.register_tile$|feedback.vector|peak.floats"
    r"|conv.(float_tile$|local_tile$|tensor_core_stand_in)",
    # Structs as arguments, and the signs of zeros.
    "rusticl": r"^(matmul|substitute|gather|pack_codes).portable|^float_patches|conv.local_tile$",
    # Inlining and barriers.
    "rusticl-new": r"gemm.local_tile$|substitute.local_panel|feedback.local_panel|^extremes.chunk_per",
}


def driver_at(launcher: Path) -> Driver:
    return Driver((str(launcher),), PLATFORMS[launcher.name], QUICK_SUBSETS[launcher.name])


def selftest(driver: Driver, build: Path, variant: str, is_quick: bool) -> str:
    command = [*driver.launcher, str(build / "clquant"), "selftest", "--json", "--variant", variant]
    result = subprocess.run([*command, *["--quick"] * is_quick], capture_output=True, text=True)
    # Mesa 22 says this of every kernel with a struct for an argument.
    complaints = re.sub(r"MESA: warning: Treating load_kernel_arg.*\n", "", result.stderr)[:2000]
    if not result.stdout.startswith("{"):
        raise Fault(f"it ended with status {result.returncode}:\n{complaints}")
    report = json.loads(result.stdout)
    (verdict,) = report["variants"]
    if not report["device"]["platform"].startswith(driver.platform):
        raise Fault(f"it ran on the wrong driver: {report['device']}")
    if complaints or result.returncode:
        raise Fault(f"{verdict['error']}\n{complaints}")
    return f"{verdict['programs']} programs" if verdict["runs"] else "is for another device"


def run_silently(command: list[str]) -> None:
    """A warning would mean that a variant failed and another took its place."""
    complaints = run(command).stderr
    if "self-check" in complaints:
        raise Fault(complaints[:2000])


@cache
def digests(driver: Driver, build: Path, stored: Path, device: str, is_rounded: bool) -> dict[str, str]:
    """Of the files that the driver makes from what store_stages.py stored."""
    with tempfile.TemporaryDirectory() as folder:
        if is_rounded:
            for stage in sorted(stored.glob("*.stage")):
                tool = [str(build / "tests/round_stored"), device, str(stage), f"{folder}/{stage.stem}.bin"]
                run_silently([*driver.launcher, *tool, *ROUNDED_SCHEMES])
        else:
            job = ["quantize", str(stored / "model"), "-o", f"{folder}/out", "-s", PLAIN_SCHEMES, "--device", device]
            run_silently([*driver.launcher, str(build / "clquant"), *job])
        files = [path for path in Path(folder).rglob("*") if path.suffix in (".bin", ".safetensors")]
        return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def same_bytes(driver: Driver, build: Path, stored: Path, is_rounded: bool) -> str:
    expected = digests(Driver(()), build, stored, "reference", is_rounded)
    actual = digests(driver, build, stored, "0", is_rounded)
    if not expected or actual != expected:
        raise Fault(f"these differ from the reference's: {[n for n in expected if actual.get(n) != expected[n]]}")
    return f"{len(expected)} files"
