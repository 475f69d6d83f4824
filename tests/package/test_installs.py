"""Every way of installing, used from outside the checkout. `./dev package` builds dist/ and then runs this."""

import json
import os
import re
import shutil
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from markdown_examples import APT_GET, ROOT, run_page, write_commands

CONSUMER = Path(__file__).parent / "consumer"
WEIGHT = "model.layers.0.mlp.down_proj.weight"
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "CLQUANT_NATIVE_DIR")}


def run(*command, **environment):
    done = subprocess.run(list(map(str, command)), env=ENVIRONMENT | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def built(pattern):
    (path,) = (ROOT / "dist").glob(pattern)
    return path


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """A folder with a model of one layer, whose every block is 1.5, 6 and zeros."""
    monkeypatch.chdir(tmp_path)
    data = struct.pack("<32f", 1.5, 6, *[0] * 30) * 64
    header = json.dumps({WEIGHT: {"dtype": "F32", "shape": [32, 64], "data_offsets": [0, len(data)]}}).encode()
    Path("model").mkdir()
    Path("model/config.json").write_text('{"model_type": "llama"}')
    Path("model/model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + data)


def check_checkpoint(folder):
    """The E2M1 codes of 1.5 and 6 are 3 and 7, and a scale of one is the byte 127."""
    contents = Path(folder, "model.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", contents)[0]
    header = json.loads(contents[8:start])
    packed, scales = (contents[start:][slice(*header[WEIGHT + part]["data_offsets"])] for part in ("_packed", "_scale"))
    assert (packed, scales) == ((b"\x73" + bytes(15)) * 64, b"\x7f" * 64)


def check_command(command):
    run(command, "quantize", "model", "-o", "from-command", "--scheme", "mxfp4", "--device", "cpu")
    check_checkpoint("from-command")


def new_environment():
    run(sys.executable, "-m", "venv", "--without-pip", "environment")
    pip = f'exec "{sys.executable}" -m pip --python "{Path.cwd()}/environment/bin/python" "$@"'
    write_commands(Path("environment/bin"), {"pip": pip})
    return Path("environment/bin").absolute()


def check_pip_install(requirement):
    programs = new_environment()
    run(programs / "pip", "install", "--no-compile", requirement)
    check_command(programs / "clquant")
    code = "import clquant; clquant.quantize_checkpoint('model', 'from-python', 'mxfp4', device='cpu')"
    loaded = run(programs / "python", "-c", code + "; print(open('/proc/self/maps').read())")
    check_checkpoint("from-python")
    assert re.search(rf"{re.escape(str(programs.parent))}/\S*/clquant/libclquant\.so", loaded)
    return programs


def test_the_wheel():
    wheel = built("clquant-*-py3-none-manylinux*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert "clquant/py.typed" in names
    assert all(
        any(f"{folder}/{library}" in name for name in names)
        for folder in ("clquant.libs", "licenses")
        for library in ("libjansson", "libpcre2-8")
    )
    programs = check_pip_install(wheel)

    # The command finds its own environment's Python, although that is not on the path.
    calibrated = [programs / "clquant", "quantize", "model", "-o", "calibrated", "-s", "mxfp4", "--calibration", "self"]
    refusal = subprocess.run(calibrated, env=ENVIRONMENT, capture_output=True, text=True).stderr
    assert f"pip install 'clquant[transformers]' (into {programs.parent})" in refusal

    (library,) = programs.parent.glob("lib/*/site-packages/clquant/libclquant.so")
    from_system = {
        line.split()[0] for line in run("ldd", library).splitlines() if "=>" in line and "clquant.libs" not in line
    }
    assert from_system <= {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0"}
    Path("no-drivers").mkdir()
    code = "import clquant, sys; sys.stderr = sys.stdout; clquant.quantize_checkpoint('model', 'bare', 'mxfp4')"
    assert "pocl-opencl-icd" in run(programs / "python", "-c", code, OCL_ICD_VENDORS=str(Path("no-drivers").absolute()))
    check_checkpoint("bare")


def test_pip_install_from_git():
    repository = shutil.copytree(os.environ["CLQUANT_SOURCES"], Path("repository").absolute())
    git = (
        "git",
        "-C",
        repository,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "-c",
        "commit.gpgsign=false",
    )
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "The sources"]):
        run(*git, *step)
    check_pip_install(f"git+{repository.as_uri()}")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The Debian package, unpacked where it cannot change the system."""
    root = tmp_path_factory.mktemp("root")
    run("dpkg-deb", "--extract", built("clquant_*.deb"), root)
    return root / "usr"


def test_the_deb(prefix):
    deb = built("clquant_*.deb")
    assert "Inst clquant" in run("apt-get", "install", "--simulate", "--reinstall", "--allow-downgrades", deb)
    assert re.search(r"libjansson4.*libpcre2-8-0", run("dpkg-deb", "--field", deb, "Depends"))
    check_command(prefix / "bin/clquant")


def test_the_library_is_versioned_and_exports_only_its_api(prefix):
    (library,) = prefix.glob("lib/**/libclquant.so")
    assert re.search(r"SONAME +libclquant\.so\.0\n", run("objdump", "-p", library))
    exported = {line.split()[-1] for line in run("nm", "-D", "--defined-only", library).splitlines()}
    headers = "".join(path.read_text() for path in prefix.glob("include/clquant/*.h"))
    assert exported == set(re.findall(r"^CLQ_API [^(]*\b(clq_\w+)\(", headers, re.MULTILINE))
    # The headers could lose a function along with the library. tests/released also checks the layouts.
    released = "".join(path.read_text() for path in ROOT.glob("tests/released/*/include/clquant/*.h"))
    assert exported >= set(re.findall(r"^CLQ_API [^(]*\b(clq_\w+)\(", released, re.MULTILINE)) > {"clq_quantize"}


def test_find_package(prefix):
    run("cmake", "-S", shutil.copytree(CONSUMER, "consumer"), "-B", "built", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "built")
    assert run("built/from_c") == run("built/from_cxx") == "127 0x73\n"


def test_pkg_config(prefix):
    (folder,) = prefix.glob("lib/**/pkgconfig")
    flags = run("pkg-config", "--cflags", "--libs", "clquant", PKG_CONFIG_PATH=str(folder)).split()
    run("cc", CONSUMER / "main.c", "-o", "program", *flags)
    assert run("./program", LD_LIBRARY_PATH=str(folder.parent)) == "127 0x73\n"


@pytest.mark.parametrize("language", [("c", "-std=c11"), ("c++", "-std=c++11")])
def test_each_header_compiles_alone(prefix, language):
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only", "-DCL_TARGET_OPENCL_VERSION=120"]
    run("cc", f"-I{prefix}/include", *flags, "-x", *language, *prefix.glob("include/clquant/*.h"))


def test_manual_and_completion(prefix):
    # Not through man, which minimal systems replace with a notice.
    (page,) = prefix.glob("share/man/man1/clquant.1*")
    assert "--scheme" in run("groff", "-man", "-Tascii", "-P-cbou", page)
    script = """
        source "$0"; COMP_WORDS=(clquant quantize --scheme nv); COMP_CWORD=3; _clquant; echo "${COMPREPLY[@]}"
    """
    assert run("bash", "-c", script, prefix / "share/bash-completion/completions/clquant") == "nvfp4\n"


def test_the_examples_of_install_md(tmp_path, monkeypatch):
    """They really build and install, but what they do as root goes under a scratch folder."""
    programs, local = new_environment(), tmp_path / "root/usr/local"
    as_root = f'DESTDIR="{tmp_path}/root" exec "$@"'
    write_commands(programs, {"sudo": as_root, "apt-get": APT_GET, "ldconfig": ":"})
    checkout = shutil.copytree(os.environ["CLQUANT_SOURCES"], tmp_path / "checkout")
    shutil.copytree(ROOT / "dist", checkout / "dist")
    write_commands(checkout, {"dev": "[[ $1 == package ]]"})
    monkeypatch.chdir(checkout)
    paths = {
        "PATH": f"{programs}:{local}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": f"{local}/lib/pkgconfig",
        "LD_LIBRARY_PATH": f"{local}/lib",
        "CMAKE_PREFIX_PATH": str(local),
    }
    # Its pip and CMake builds must not share a folder.
    run_page(checkout / "docs/install.md", ENVIRONMENT | paths | {"SKBUILD_BUILD_DIR": "build-wheel"})
    assert run(local / "bin/clquant", "--version") == run(programs / "clquant", "--version")
