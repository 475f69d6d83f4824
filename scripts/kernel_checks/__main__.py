"""Checks the kernels beyond what one device can show. Run it as ./dev kernels."""

import argparse
import os
import platform
import re
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from scripts.kernel_checks.binary_cache import reuses_binaries
from scripts.kernel_checks.compilers import Compilers, Fault, Program, run
from scripts.kernel_checks.drivers import Driver, driver_at, same_bytes, selftest

Check = tuple[str, Callable[[], str]]
OCLGRIND = ["oclgrind", "--data-races", "--uninitialized", "--check-api"]
OCLGRIND += ["--max-errors", "20", "--num-threads", "1", "--global-mem-size", str(1 << 30)]

# Each must be refused for the given reason, or the check that it is for cannot fail.
PLANTED = {
    "sm_80": ("spills", "int a[999]; for (int i = 0; i < 999; i++) a[i] = p[i]; *p = a[*p];"),
    "gfx90a": ("spills", "int a[999]; for (int i = 0; i < 999; i++) a[i] = p[i]; *p = a[*p];"),
    "dg2": ("spills", "int a[999]; for (int i = 0; i < 999; i++) a[i] = p[i]; *p = a[*p];"),
    "inexact": ("fdiv", "p[0] = (float)p[0] / p[1];"),
    "haswell": ("avx512", "*p = __builtin_ia32_kandhi(p[0], p[1]);"),
    "cascadelake": ("xop", "*p = __builtin_ia32_vphaddwd((short8)*p)[0];"),
    "aarch64": ("sfence", "__builtin_ia32_sfence();"),
}
# A GEMM runs the same kernels as a convolution, and the wider float tile differs only in a constant.
OCLGRIND_SUBSET = r"^(?!gemm|conv.float_tile_wide)"
# Intel's compiler takes seconds for a program, so by default it gets one of each of these.
INTEL_GPU_SUBSET = r"^quantize.octet|gemm.local_tile|matmul.local_tile|gguf_quantize.run_per|histogram.local"


def is_wanted(arguments: argparse.Namespace, subset: str, variant: str) -> bool:
    return bool(arguments.full or arguments.pattern or re.search(subset, variant))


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
        if is_wanted(arguments, OCLGRIND_SUBSET, variant):
            yield f"oclgrind {variant}", partial(simulate, [*command, variant, *["--full"] * arguments.full])


def refuses_planted(check: Callable[[Program], str], reason: str, body: str, more_parameters: str = "") -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".cl") as source:
        print("struct padded { long wide; int narrow; };", file=source)
        print(f"__kernel void planted(__global int *p{more_parameters}) {{ {body} }}", file=source, flush=True)
        try:
            check(Program(Path(source.name), 1, argument_bytes=16))
        except Fault as fault:
            if reason in str(fault):
                return "seen"
            raise
    raise Fault("a planted fault went unseen")


def compiler_checks(arguments: argparse.Namespace) -> Iterator[Check]:
    compilers = Compilers(arguments.clang, arguments.ptxas, arguments.ocloc)
    checks: dict[str, Callable[[Program], str]] = {
        "sm_80": compilers.for_nvidia,
        "gfx90a": compilers.for_amd,
        "dg2": compilers.for_intel,
        "inexact": compilers.for_inexact,
        "haswell": partial(compilers.for_x86, "haswell"),
        "cascadelake": partial(compilers.for_x86, "cascadelake"),
        "aarch64": compilers.for_arm,
    }
    if not arguments.ocloc:
        del checks["dg2"]
    for target, check in checks.items():
        yield f"{target} planted fault", partial(refuses_planted, check, *PLANTED[target])
    yield "inexact planted padding", partial(refuses_planted, checks["inexact"], "padding", "", ", struct padded s")
    kernels = arguments.build / "kernels"
    listing = run([str(arguments.build / "tests/list_programs"), str(kernels), *["--full"] * arguments.full]).stdout
    seen = set()
    for target, variant, source, group, argument_bytes, *options in map(str.split, listing.splitlines()):
        key = (target, source, *(options if target != "dg2" or arguments.full or arguments.pattern else ()))
        if (
            target not in checks
            or key in seen
            or (target == "dg2" and not is_wanted(arguments, INTEL_GPU_SUBSET, variant))
        ):
            continue
        seen.add(key)
        # A stand-in for a vendor's instruction is there to be tested, not to be fast.
        program = Program(kernels / source, int(group), tuple(options), "stand_in" in variant, int(argument_bytes))
        yield f"{target} {variant} {' '.join(options)}", partial(checks[target], program)


def driver_checks(arguments: argparse.Namespace, launcher: Path) -> Iterator[Check]:
    driver, name = driver_at(launcher), launcher.name
    # Mesa emulates a GPU so slowly that some large problems would count as a hang.
    is_quick = not arguments.full or driver.platform == "rusticl"
    for variant in variants(arguments.build):
        if is_wanted(arguments, driver.quick_subset, variant):
            yield f"{name} {variant}", partial(selftest, driver, arguments.build, variant, is_quick)
    if name == "intel":
        yield "intel binary cache", partial(reuses_binaries, driver, arguments.build)
    if name == "pocl":
        ctest = [str(launcher), "ctest", "--test-dir", str(arguments.build), "--output-on-failure", "--no-tests=error"]
        ctest += ["-R", "." if arguments.full else arguments.pocl_tests]
        yield "pocl tests", lambda: run(ctest).stdout.splitlines()[-3]
    yield from model_checks(arguments, name, driver)


def model_checks(arguments: argparse.Namespace, name: str, driver: Driver) -> Iterator[Check]:
    for kind in ("plain", "calibrated") if arguments.stages else ():
        yield f"{name} {kind} model", partial(same_bytes, driver, arguments.build, arguments.stages, kind != "plain")


def old_processor_checks(arguments: argparse.Namespace) -> Iterator[Check]:
    """PoCL builds for the processor that it is told of, so the code for those without AVX2 can run here."""
    driver = Driver(("env", "POCL_KERNELLIB_NAME=sse41", "POCL_LLVM_CPU_NAME=nehalem"))
    for variant in ("quantize.batch_per_item", "quantize.rectangle_per_item", "dequantize.stretch_per_item"):
        if platform.machine() == "x86_64":
            yield f"sse4 {variant}", partial(selftest, driver, arguments.build, variant, True)


def attempt(check: Check) -> tuple[str, str, bool, float]:
    start = time.monotonic()
    try:
        return check[0], check[1](), True, time.monotonic() - start
    except Fault as fault:
        return check[0], str(fault), False, time.monotonic() - start


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev kernels", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the checks whose names match: 'oclgrind gemm'")
    parser.add_argument("--full", action="store_true", help="every program, large problems and a real model")
    parser.add_argument("--verbose", action="store_true", help="also print what passes")
    parser.add_argument("--driver", type=Path, action="append", default=[], help=argparse.SUPPRESS)
    for name in ("build", "stages", "clang", "oclgrind-clang", "ptxas", "ocloc", "pocl-tests"):
        parser.add_argument(f"--{name}", type=Path if name in ("build", "stages") else str, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    checks = [*oclgrind_checks(arguments), *model_checks(arguments, "system", Driver(()))]
    checks += [check for launcher in arguments.driver for check in driver_checks(arguments, launcher)]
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
