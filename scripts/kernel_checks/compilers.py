"""Compiles a program for devices that are not here. Each check returns a summary, or raises Fault."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

NVIDIA_REGISTERS = 65536
NVIDIA_LOCAL_BYTES = 48 << 10
LIBCLC = Path("/usr/lib/clc")


class Fault(Exception):
    pass


@dataclass(frozen=True)
class Program:
    source: Path
    group: int
    options: tuple[str, ...] = ()
    may_spill: bool = False


def run(command: list[str], given: str = "") -> subprocess.CompletedProcess[str]:
    result = subprocess.run(command, input=given, capture_output=True, text=True)
    if result.returncode != 0:
        raise Fault(f"{command[0]} ended with status {result.returncode}:\n{(result.stderr or result.stdout)[:2000]}")
    return result


def figures(pattern: str, text: str) -> list[int]:
    found = [int(number) for number in re.findall(pattern, text)]
    if not found:
        raise Fault(f"the compiler's output has no {pattern!r}")
    return found


@dataclass(frozen=True)
class Compilers:
    clang: str
    ptxas: str

    def translate(self, program: Program, flags: list[str], internal_flags: list[str]) -> str:
        command = [self.clang, "-x", "cl", "-cl-std=CL1.2", "-ffp-contract=off", "-S", "-o", "-", *flags]
        command += [word for flag in internal_flags for word in ("-Xclang", flag)]
        return run([*command, *program.options, str(program.source)]).stdout

    def for_nvidia(self, program: Program) -> str:
        flags = ["-target", "nvptx64-nvidia-nvcl", "-march=sm_80", "-O3", "-DEXACT_FLOAT=1"]
        library = ["-mlink-builtin-bitcode", str(LIBCLC / "nvptx64--nvidiacl.bc")]
        ptx = self.translate(program, flags, ["-target-feature", "+ptx75", *library])
        report = run([self.ptxas, "-arch=sm_80", "-v", "-o", "/dev/null", "-"], ptx).stderr
        spilled = max(figures(r"(\d+) bytes (?:spill stores|stack frame)", report))
        registers = max(figures(r"Used (\d+) registers", report))
        local_bytes = max(map(int, re.findall(r"(\d+) bytes smem", report)), default=0)
        if spilled and not program.may_spill:
            raise Fault(f"it spills, or keeps private data in scratch memory: {spilled} bytes")
        if registers * program.group > NVIDIA_REGISTERS or local_bytes > NVIDIA_LOCAL_BYTES:
            raise Fault(f"a group of {program.group} with {registers} registers and {local_bytes} bytes cannot start")
        return f"{registers} registers"

    def for_amd(self, program: Program) -> str:
        flags = ["-target", "amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib", "-O3", "-DEXACT_FLOAT=1"]
        assembly = self.translate(program, flags, ["-mlink-builtin-bitcode", str(LIBCLC / "amdgcn--amdhsa.bc")])
        spilled = max(figures(r"\.private_segment_fixed_size: +(\d+)", assembly))
        if spilled and not program.may_spill:
            raise Fault(f"it spills, or keeps private data in scratch memory: {spilled} bytes")
        registers = max(figures(r"\.vgpr_count: +(\d+)", assembly))
        return f"{registers} registers"

    def for_x86(self, processor: str, program: Program) -> str:
        self.translate(program, ["-target", "x86_64-linux-gnu", f"-march={processor}", "-O1", "-DEXACT_FLOAT=1"], [])
        return "compiles"

    def for_arm(self, program: Program) -> str:
        """Only to LLVM's code: PoCL changes a kernel's calling convention before ARM's back end sees it."""
        self.translate(program, ["-target", "aarch64-linux-gnu", "-emit-llvm", "-O0", "-DEXACT_FLOAT=1"], [])
        return "compiles"

    def for_inexact(self, program: Program) -> str:
        """No device here divides badly, so this shows instead that nothing depends on division, roots or fp64."""
        flags = ["-target", "spir64", "-emit-llvm", "-DEXACT_FLOAT=0", "-Werror=uninitialized"]
        code = self.translate(program, flags, ["-cl-ext=-cl_khr_fp64", "-disable-llvm-passes"])
        inexact = r"\bfdiv\b|\bdouble\b|@_Z\d+(?:native_|half_|r?sqrt|mad(?!24|_)|exp|log|pow)\w*"
        for name, body in re.findall(r"^define [^@]*@(\w+)(.*?)^}", code, re.MULTILINE | re.DOTALL):
            if name != "exact_divide" and (found := re.search(inexact, body)):
                raise Fault(f"{name}() uses {found[0]}, whose bits differ between devices")
        return "exact"
