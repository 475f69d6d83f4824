"""Compiles OpenCL C on stdin to bitcode for Oclgrind on stdout: bitcode.py CLANG [OPTION...]

Oclgrind 21.10's check for uninitialised values stops at `freeze`, crashes on a shuffle with an undefined lane, and
takes one high lane number for undefined. It also widens a vector's `true` to 255. Those instructions are replaced by
ones with the same meaning.
"""

import itertools
import re
import subprocess
import sys
from collections.abc import Iterator

TARGET = ["-target", "spir64-unknown-unknown", "-emit-llvm", "-o", "-"]
# The first half of a ThinLTO build simplifies the code but does not vectorize it.
FRONT_END = ["-x", "cl", "-cl-std=CL1.2", "-cl-kernel-arg-info", "-ffp-contract=off", "-fno-builtin", "-w", "-S"]
FRONT_END += ["-O2", "-Xclang", "-flto=thin", "-gline-tables-only", "-fno-discard-value-names"]

OPERAND = r"(<\d+ x \w+> (?:<[^>]*>|[^,]+))"
SHUFFLE = re.compile(rf"^  (%[\w.]+) = shufflevector {OPERAND}, {OPERAND}, <\d+ x i32> <([^>]*)>.*$", re.MULTILINE)
SAFE_LANES = 8

names = (f"%lane.{number}" for number in itertools.count())


def lane_by_lane(result: str, operands: tuple[str, str], lanes: list[str]) -> Iterator[str]:
    width, _, element = operands[0][1:].split(">")[0].split()
    vector = "undef"
    defined = [(position, int(lane)) for position, lane in enumerate(lanes) if lane.isdigit()]
    for position, lane in defined:
        value, target = next(names), result if position == defined[-1][0] else next(names)
        yield f"  {value} = extractelement {operands[lane // int(width)]}, i32 {lane % int(width)}"
        yield f"  {target} = insertelement <{len(lanes)} x {element}> {vector}, {element} {value}, i32 {position}"
        vector = target


def replace_shuffle(found: re.Match[str]) -> str:
    lanes = found[4].replace("i32 ", "").split(", ")
    if all(lane.isdigit() and int(lane) < SAFE_LANES for lane in lanes):
        return found[0]
    return "\n".join(lane_by_lane(found[1], (found[2], found[3]), lanes))


def replace_widening(found: re.Match[str]) -> str:
    width, condition, element = found.groups()
    vector, ones = f"<{width} x {element}>", ", ".join([f"{element} 1"] * int(width))
    return f"= select <{width} x i1> {condition}, {vector} <{ones}>, {vector} zeroinitializer"


def mend(code: str) -> str:
    code = re.sub(r"= freeze (<[^>]*>|\S+) ([^,\n]+)", r"= bitcast \1 \2 to \1", code)
    code = re.sub(
        r"^(?:\^\d+ = |.*call void @llvm\.(?:experimental\.noalias|assume)).*\n", "", code, flags=re.MULTILINE
    )
    code = re.sub(r"= zext <(\d+) x i1> (\S+) to <\d+ x (\w+)>", replace_widening, code)
    return SHUFFLE.sub(replace_shuffle, code)


def main(clang: str, *options: str) -> None:
    code = subprocess.check_output([clang, *TARGET, *FRONT_END, *options, "-"], text=True)
    assemble = [clang, *TARGET, "-x", "ir", "-c", "-Xclang", "-disable-llvm-passes", "-"]
    subprocess.run(assemble, input=mend(code), text=True, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
