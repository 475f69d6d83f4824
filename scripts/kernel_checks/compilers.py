"""Compiles a program for devices that are not here. Each check returns a summary, or raises Fault."""

import re
import subprocess
import tempfile
from collections import Counter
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
    argument_bytes: int = 8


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


def packed_bytes(kind: str, code: str) -> int:
    """The size of a type of LLVM's code, without any padding."""
    if fields := re.search(rf"^{re.escape(kind)} = type {{ (.*) }}", code, re.MULTILINE):
        return sum(packed_bytes(field, code) for field in fields[1].split(", "))
    if array := re.fullmatch(r"\[(\d+) x (.*)]", kind):
        return int(array[1]) * packed_bytes(array[2], code)
    return 4 if kind == "float" else int(kind[1:]) // 8


def load_widths(ptx: str) -> str:
    """How many loads of each width the code has, from global and from local memory."""
    counts: Counter[tuple[str, int]] = Counter()
    for space, lanes, bits in re.findall(r"\bld\.(global|shared)(?:\.nc)?(?:\.v(\d))?\.[a-z](\d+)", ptx):
        counts[space, int(lanes or 1) * int(bits) // 8] += 1
    return ", ".join(f"{count} {space} loads of {width} B" for (space, width), count in sorted(counts.items()))


@dataclass(frozen=True)
class Compilers:
    clang: str
    ptxas: str
    ocloc: str | None

    def translate(self, program: Program, flags: list[str], internal_flags: list[str]) -> str:
        command = [self.clang, "-x", "cl", "-cl-std=CL1.2", "-ffp-contract=off", "-S", "-o", "-", *flags]
        command += [word for flag in internal_flags for word in ("-Xclang", flag)]
        options = [option for option in program.options if not option.startswith("-cl-nv-")]
        return run([*command, *options, str(program.source)]).stdout

    def for_nvidia(self, program: Program) -> str:
        flags = ["-target", "nvptx64-nvidia-nvcl", "-march=sm_80", "-O3", "-DEXACT_FLOAT=1"]
        library = ["-mlink-builtin-bitcode", str(LIBCLC / "nvptx64--nvidiacl.bc")]
        ptx = self.translate(program, flags, ["-target-feature", "+ptx75", *library])
        limits = [option.removeprefix("-cl-nv") for option in program.options if option.startswith("-cl-nv-")]
        report = run([self.ptxas, "-arch=sm_80", *limits, "-v", "-o", "/dev/null", "-"], ptx).stderr
        spilled = max(figures(r"(\d+) bytes (?:spill stores|stack frame)", report))
        registers = max(figures(r"Used (\d+) registers", report))
        local_bytes = max(map(int, re.findall(r"(\d+) bytes smem", report)), default=0)
        if spilled and not program.may_spill:
            raise Fault(f"it spills, or keeps private data in scratch memory: {spilled} bytes")
        if registers * program.group > NVIDIA_REGISTERS or local_bytes > NVIDIA_LOCAL_BYTES:
            raise Fault(f"a group of {program.group} with {registers} registers and {local_bytes} bytes cannot start")
        return f"{registers} registers, {spilled} B spilled, {local_bytes} B of local memory, {load_widths(ptx)}"

    def for_amd(self, program: Program) -> str:
        """A kernel finds out for itself whether the chip has a dot product. The first of these has none."""
        for chip in ("gfx900", "gfx1030", "gfx1100") if {"-DDOT_AMD", "-DAMD_DOT4"} & set(program.options) else ():
            if ("v_dot4" in self.amd_assembly(chip, program)) != (chip != "gfx900"):
                raise Fault(f"it is wrong about the dot product of {chip}")
        assembly = self.amd_assembly("gfx90a", program)
        spilled = max(figures(r"\.private_segment_fixed_size: +(\d+)", assembly))
        if spilled and not program.may_spill:
            raise Fault(f"it spills, or keeps private data in scratch memory: {spilled} bytes")
        registers = max(figures(r"\.vgpr_count: +(\d+)", assembly))
        return f"{registers} registers"

    def amd_assembly(self, chip: str, program: Program) -> str:
        flags = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={chip}", "-nogpulib", "-O3", "-DEXACT_FLOAT=1"]
        return self.translate(program, flags, ["-mlink-builtin-bitcode", str(LIBCLC / "amdgcn--amdhsa.bc")])

    def for_intel(self, program: Program) -> str:
        """The binary says in plain text how much memory each kernel needs for what its registers do not hold."""
        options = ["-cl-std=CL1.2", "-DEXACT_FLOAT=1", "-cl-fp32-correctly-rounded-divide-sqrt", *program.options]
        with tempfile.TemporaryDirectory() as folder:
            command = [str(self.ocloc), "compile", "-file", str(program.source), "-device", "dg2", "--format", "zebin"]
            run([*command, "-out_dir", folder, "-options", " ".join(options)])
            notes = next(Path(folder).glob("*.bin")).read_text("latin-1")
        spilled = max(map(int, re.findall(r"usage: +\w+_space\s+size: +(\d+)", notes)), default=0)
        if spilled and not program.may_spill:
            raise Fault(f"it spills, or keeps private data in scratch memory: {spilled} bytes")
        return f"{min(figures(r'simd_size: +([0-9]+)', notes))} lanes"

    def for_x86(self, processor: str, program: Program) -> str:
        self.translate(program, ["-target", "x86_64-linux-gnu", f"-march={processor}", "-O1", "-DEXACT_FLOAT=1"], [])
        return "compiles"

    def for_arm(self, program: Program) -> str:
        """Only to LLVM's code: PoCL changes a kernel's calling convention before ARM's back end sees it."""
        self.translate(program, ["-target", "aarch64-linux-gnu", "-emit-llvm", "-O0", "-DEXACT_FLOAT=1"], [])
        return "compiles"

    def for_inexact(self, program: Program) -> str:
        """No device here divides badly, so this shows instead that nothing depends on division, roots or fp64.

        It also compares the fields of a struct argument with the size that the host passes.
        """
        flags = ["-target", "spir64", "-emit-llvm", "-DEXACT_FLOAT=0", "-Werror=uninitialized"]
        code = self.translate(program, flags, ["-cl-ext=-cl_khr_fp64", "-disable-llvm-passes"])
        inexact = r"\bfdiv\b|\bdouble\b|@_Z\d+(?:native_|half_|r?sqrt|mad(?!24|_)|exp|log|pow)\w*"
        for name, body in re.findall(r"^define [^@]*@(\w+)(.*?)^}", code, re.MULTILINE | re.DOTALL):
            if name != "exact_divide" and (found := re.search(inexact, body)):
                raise Fault(f"{name}() uses {found[0]}, whose bits differ between devices")
        for kind in re.findall(r"^define [^@]*spir_kernel.*byval\((%[\w.]+)\)", code, re.MULTILINE):
            if packed_bytes(kind, code) != program.argument_bytes:
                raise Fault(f"{kind} has padding, or is not the host's struct of {program.argument_bytes} bytes")
        return "exact"
