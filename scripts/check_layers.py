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
    "jobs": {"base", "ops", "io", "reference"},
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


def breaches() -> Iterator[str]:
    for layer in MAY_INCLUDE:
        folder = ROOT / layer if layer == "reference" else ROOT / "host" / layer
        for path in sorted(folder.rglob("*.[ch]")):
            for quote, header in INCLUDE.findall(path.read_text()):
                if not is_allowed(layer, header, quote == '"'):
                    yield f"{path.relative_to(ROOT)}: {layer} may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(breaches()) or 0)
