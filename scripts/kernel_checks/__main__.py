"""Checks the kernels beyond what one device can show. Run it as ./dev kernels."""

import argparse
import json
import os
import platform
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from scripts.kernel_checks.compilers import Compilers, Fault, Program, run

Check = tuple[str, Callable[[], str]]
OCLGRIND = ["oclgrind", "--data-races", "--uninitialized", "--check-api"]
OCLGRIND += ["--max-errors", "20", "--num-threads", "1", "--global-mem-size", str(1 << 30)]

# Each must be refused for the given reason, or the check that it is for cannot fail.
PLANTED = {
    "sm_80": ("spills", "int a[999]; for (int i = 0; i < 999; i++) a[i] = p[i]; *p = a[*p];"),
    "gfx90a": ("spills", "int a[999]; for (int i = 0; i < 999; i++) a[i] = p[i]; *p = a[*p];"),
    "inexact": ("fdiv", "p[0] = (float)p[0] / p[1];"),
    "haswell": ("avx512", "*p = __builtin_ia32_kandhi(p[0], p[1]);"),
    "cascadelake": ("xop", "*p = __builtin_ia32_vphaddwd((short8)*p)[0];"),
    "aarch64": ("sfence", "__builtin_ia32_sfence();"),
}


def variants(build: Path) -> list[str]:
    return run([str(build / "clquant"), "devices", "--variants"]).stdout.split()


def simulate(command: list[str]) -> str:
    result = run(command)
    if result.stderr:
        raise Fault(result.stderr[:2000])
    return result.stdout.strip()


def notices_planted(command: list[str]) -> str:
    complaints = run(command).stderr
    if "data race" not in complaints or "Uninitialized" not in complaints:
        raise Fault(f"a planted race or uninitialised value went unseen:\n{complaints}")
    return "seen"


def oclgrind_checks(arguments: argparse.Namespace) -> Iterator[Check]:
    translator = shlex.join([sys.executable, str(Path(__file__).with_name("bitcode.py")), arguments.oclgrind_clang])
    command = [*OCLGRIND, str(arguments.build / "tests/simulate"), translator]
    yield "oclgrind planted faults", partial(notices_planted, [*command, "planted"])
    for variant in variants(arguments.build):
        yield f"oclgrind {variant}", partial(simulate, [*command, variant, *["--full"] * arguments.full])


def refuses_planted(check: Callable[[Program], str], reason: str, body: str) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".cl") as source:
        print(f"__kernel void planted(__global int *p) {{ {body} }}", file=source, flush=True)
        try:
            check(Program(Path(source.name), 1))
        except Fault as fault:
            if reason in str(fault):
                return "seen"
            raise
    raise Fault("a planted fault went unseen")


def compiler_checks(arguments: argparse.Namespace) -> Iterator[Check]:
    compilers = Compilers(arguments.clang, arguments.ptxas)
    checks: dict[str, Callable[[Program], str]] = {
        "sm_80": compilers.for_nvidia,
        "gfx90a": compilers.for_amd,
        "inexact": compilers.for_inexact,
        "haswell": partial(compilers.for_x86, "haswell"),
        "cascadelake": partial(compilers.for_x86, "cascadelake"),
        "aarch64": compilers.for_arm,
    }
    for target, (reason, body) in PLANTED.items():
        yield f"{target} planted fault", partial(refuses_planted, checks[target], reason, body)
    kernels = arguments.build / "kernels"
    listing = run([str(arguments.build / "tests/list_programs"), str(kernels), *["--full"] * arguments.full]).stdout
    for target, variant, source, group, *options in map(str.split, listing.splitlines()):
        # A stand-in for a vendor's instruction is there to be tested, not to be fast.
        program = Program(kernels / source, int(group), tuple(options), "stand_in" in variant)
        yield f"{target} {variant} {' '.join(options)}", partial(checks[target], program)


def selftest(command: list[str], version: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if not result.stdout.startswith("{"):
        raise Fault(f"it ended with status {result.returncode}:\n{result.stderr[:2000]}")
    report = json.loads(result.stdout)
    (verdict,) = report["variants"]
    if not report["device"]["driver"].startswith(version):
        raise Fault(f"it ran on the wrong driver: {report['device']}")
    if result.stderr or result.returncode:
        raise Fault(f"{verdict['error']}\n{result.stderr[:2000]}")
    return f"{verdict['programs']} programs" if verdict["runs"] else "is for another device"


def pocl_checks(arguments: argparse.Namespace) -> Iterator[Check]:
    environment = ["env", f"OCL_ICD_VENDORS={arguments.pocl}/etc/OpenCL/vendors"]
    command = [*environment, str(arguments.build / "clquant"), "selftest", "--json", "--quick", "--variant"]
    for variant in variants(arguments.build):
        yield f"pocl {variant}", partial(selftest, [*command, variant], arguments.pocl_version)
    ctest = [*environment, "ctest", "--test-dir", str(arguments.build), "--output-on-failure", "--no-tests=error", "-R"]
    yield "pocl tests", lambda: run([*ctest, "." if arguments.full else arguments.pocl_tests]).stdout.splitlines()[-3]


def old_processor_checks(arguments: argparse.Namespace) -> Iterator[Check]:
    """PoCL builds for the processor that it is told of, so the code for those without AVX2 can run here."""
    environment = ["env", "POCL_KERNELLIB_NAME=sse41", "POCL_LLVM_CPU_NAME=nehalem"]
    command = [*environment, str(arguments.build / "clquant"), "selftest", "--json", "--quick", "--variant"]
    for variant in ("quantize.batch_per_item", "quantize.rectangle_per_item", "dequantize.stretch_per_item"):
        if platform.machine() == "x86_64":
            yield f"sse4 {variant}", partial(selftest, [*command, variant], "")


def attempt(check: Check) -> tuple[str, str, bool, float]:
    start = time.monotonic()
    try:
        return check[0], check[1](), True, time.monotonic() - start
    except Fault as fault:
        return check[0], str(fault), False, time.monotonic() - start


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev kernels", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the checks whose names match: 'oclgrind gemm'")
    parser.add_argument("--full", action="store_true", help="every program, and every test on the current PoCL")
    parser.add_argument("--verbose", action="store_true", help="also print what passes")
    for name in ("build", "clang", "oclgrind-clang", "ptxas", "pocl", "pocl-version", "pocl-tests"):
        parser.add_argument(f"--{name}", type=Path if name == "build" else str, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    checks = [*oclgrind_checks(arguments), *(pocl_checks(arguments) if arguments.pocl else ())]
    checks = [
        check
        for check in [*checks, *old_processor_checks(arguments), *compiler_checks(arguments)]
        if re.search(arguments.pattern, check[0])
    ]
    failures = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name, outcome, has_passed, seconds in pool.map(attempt, checks):
            failures += not has_passed
            if arguments.verbose or not has_passed:
                print(f"{'ok' if has_passed else 'FAILED'} {name}: {outcome} ({seconds:.1f} s)", flush=True)
    print(f"kernels: {len(checks) - failures} of {len(checks)} checks passed")
    return 1 if failures or not checks else 0


if __name__ == "__main__":
    sys.exit(main())
