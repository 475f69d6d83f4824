"""Checks that includes go one way through the layers of docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# What each layer may include, besides itself and the public headers.
MAY_INCLUDE = {
    "reference": set(),
    "base": set(),
    "runtime": {"base"},
    "dispatch": {"base", "runtime"},
    "ops": {"base", "dispatch", "reference", "kernels_cl"},
    "io": {"base"},
    "model": {"base", "reference", "io"},
    "containers": {"base", "reference", "io", "ops", "model"},
    "plan": {"base", "reference", "io", "model"},
    "encode": {"base", "reference", "ops", "model"},
    "runner": {"base", "reference", "io", "ops", "model", "plan", "encode"},
    "jobs": {"base", "reference", "io", "ops", "model", "containers", "plan", "encode", "runner"},
    "cli": set(),
    "python": set(),
}
ONLY_IN = {"CL/": "runtime", "clblast": "runtime", "mpi.h": "cli"}
NOT_IN_REFERENCE = ("pthread.h", "threads.h", "stdio.h", "unistd.h", "immintrin.h")
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)', re.MULTILINE)


def is_allowed(layer: str, header: str, is_ours: bool) -> bool:
    if is_ours:
        return header.split("/")[0] in MAY_INCLUDE[layer] | {layer, "clquant"}
    if layer == "reference" and header in NOT_IN_REFERENCE:
        return False
    return all(owner == layer for prefix, owner in ONLY_IN.items() if header.startswith(prefix))


def names_other_container(path: Path, header: str) -> bool:
    own = path.relative_to(ROOT).parts[1:3]
    return own[0] == "containers" and header.startswith("containers/") and header.split("/")[1] != own[1]


def breaches() -> Iterator[str]:
    for layer in MAY_INCLUDE:
        folder = ROOT / layer if layer == "reference" else ROOT / "host" / layer
        for path in sorted(folder.rglob("*.[ch]")):
            for quote, header in INCLUDE.findall(path.read_text()):
                if not is_allowed(layer, header, quote == '"') or names_other_container(path, header):
                    yield f"{path.relative_to(ROOT)}: {layer} may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(breaches()) or 0)
