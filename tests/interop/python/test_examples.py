"""Runs every sh, python and c example in the README and the docs, each page in its own copy of stand_ins.py's inputs.

Commands that install, launch on a cluster or serve are stood in for. tests/package runs install.md, with real installs.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest
from markdown_examples import APT_GET, ROOT, run_page, write_commands

import clquant
from clquant._native import DIRECTORY as BUILD

PAGES = [page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]) if page.name != "install.md"]

LAUNCHER = """
    while [[ $1 != *clquant ]]; do shift; done
    exec "$@"
"""

COMMAND = """
    arguments=()
    for argument; do
        if [[ $previous == --device ]]; then
            [[ $argument != gpu ]] || argument=$GPU_OR_AUTO
            [[ $argument != *,* ]] || export POCL_DEVICES=$TWO_POCL_DEVICES
        fi
        arguments+=("$argument")
        previous=$argument
    done
    exec "$CLQUANT_NATIVE_DIR/clquant" "${arguments[@]}"
"""

ON_PATH = {
    "clquant": COMMAND,
    "sudo": 'exec "$@"',
    "git": '[[ $1 == clone ]]; ln -s . "$(basename "${@: -1}" .git)"',
    **dict.fromkeys(["apt", "apt-get"], APT_GET),
    **dict.fromkeys(["mpirun", "mpiexec", "srun"], LAUNCHER),
    **dict.fromkeys(["pip", "cmake", "cpack", "vllm"], ":"),
}

IN_CHECKOUT = {
    "dev": f'[[ ${{1:-help}} == help || -f "{ROOT}/scripts/commands/$1.sh" ]]',
    ".ci/run": f'[[ -x "{ROOT}/.ci/run" ]]',
    "build/clquant": COMMAND,
}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    tools = tmp_path_factory.mktemp("tools")
    write_commands(tools, ON_PATH)
    (tools / "clquant.pc").write_text(
        f"Name: clquant\nDescription: the build\nVersion: {clquant.__version__}\n"
        f"Cflags: -I{ROOT}/include\nLibs: -L{BUILD} -Wl,-rpath,{BUILD} -lclquant\n"
    )
    devices = clquant.devices()
    return os.environ | {
        "PATH": f"{tools}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": str(tools),
        "CLQ_TUNING_DIR": str(tools / "tuning"),
        "GPU_OR_AUTO": "gpu" if any(device.kind == "gpu" for device in devices) else "auto",
        "TWO_POCL_DEVICES": "pthread pthread" if any(d.name.startswith("pthread") for d in devices) else "cpu cpu",
    }


@pytest.fixture
def scratch(inputs, tmp_path, monkeypatch):
    folder = shutil.copytree(inputs, tmp_path / "scratch")
    write_commands(folder, IN_CHECKOUT)
    for name in ("examples", "kernels_cl", "include"):
        shutil.copytree(ROOT / name, folder / name)
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.filterwarnings("ignore::clquant.QuantizationWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, environment, scratch):
    run_page(page, environment)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("sh", "clquant quantize model -o out --scheme mxfp5 | cat\ntrue"),
        ("sh", "srun -N 2 clquant frobnicate"),
        ("sh", "./dev frobnicate"),
        ("bash", "true"),
        ("python", "assert 1 == 2"),
        ("c", "return clq_version() != NULL;"),
    ],
)
def test_a_wrong_example_fails(language, code, environment, scratch):
    (scratch / "page.md").write_text(f"- An example:\n\n  ```{language}\n  {code}\n  ```\n")
    with pytest.raises(AssertionError):
        run_page(scratch / "page.md", environment)
