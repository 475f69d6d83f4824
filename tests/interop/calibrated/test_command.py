"""The native command's hand-over to the package. Each start of Python costs seconds, so there are few."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import tiny_models
from markdown_examples import write_commands
from tiny_models import TOKENS, contents

import clquant
from clquant import _native
from clquant._forward import calibration

COMMAND = _native.DIRECTORY / "clquant"


def run(*arguments, python=sys.executable):
    environment = os.environ | {"CLQUANT_PYTHON": str(python)}
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, env=environment)


def test_a_killed_command_resumes_to_what_python_writes(tmp_path, monkeypatch):
    monkeypatch.setitem(calibration.BATCH_TOKENS, "cpu", 4096)
    model = tiny_models.save(tiny_models.make("llama", num_hidden_layers=6), tmp_path / "model")
    np.save(tmp_path / "tokens.npy", TOKENS)
    options = {"activations": "static", "kv_cache": "fp8", "calibration": tmp_path / "tokens.npy"}
    clquant.quantize_checkpoint(model, tmp_path / "expected", "fp8", **options)
    arguments = ["quantize", model, "-o", tmp_path / "work/out", "-s", "fp8", "--json"]
    arguments += [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]

    killed = subprocess.Popen([COMMAND, *map(str, arguments)], env=os.environ | {"CLQUANT_PYTHON": sys.executable})
    while not any(path.stat().st_size > 500 for path in tmp_path.glob("work/**/journal*")):
        assert killed.poll() is None
        time.sleep(0.005)
    killed.kill()
    killed.wait()
    assert not (tmp_path / "work/out").exists()

    done = run(*arguments)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert 0 < report["outputs"][0]["resumed_bytes"] < report["outputs"][0]["quantized_input_bytes"]
    assert (report["calibration"]["tokens"], len(report["calibration"]["stages"])) == (640, 24)
    assert contents(tmp_path / "work/out") == contents(tmp_path / "expected")
    assert report["calibration"]["sha256"].encode() in contents(tmp_path / "expected")["model.safetensors"]


def test_evaluate_prints_a_table_and_draws_a_plot(saved, tmp_path):
    folder = saved("llama")[1]
    clquant.quantize_checkpoint(folder, tmp_path / "int4", "int4")
    done = run("evaluate", folder, tmp_path / "int4", "--samples=4", "--sample-length=16", "--plot", tmp_path / "a.svg")
    assert done.returncode == 0, done.stderr
    (score,) = clquant.evaluate(folder, tmp_path / "int4", samples=4, sample_length=16).quantized
    assert done.stdout.splitlines()[2].split()[4] == f"{score.kl_divergence:.5f}"
    assert "weights alone" in done.stdout
    assert (tmp_path / "a.svg").read_text().startswith("<svg")


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        (None, "needs clquant's Python package: pip install 'clquant[transformers]'"),
        (f'exec "{sys.executable}" -I -S "$@"', "needs clquant's Python package: pip install 'clquant[transformers]'"),
        (
            f'exec "{sys.executable}" -c "import sys; sys.modules[\'torch\'] = None; $2" "$3"',
            "needs torch: pip install",
        ),
        ("kill -9 $$", "ended by signal 9, perhaps for lack of memory; run the same command to continue"),
    ],
    ids=["no Python", "no package", "no torch", "killed"],
)
def test_what_is_missing_is_named(script, advice, saved, tmp_path):
    write_commands(tmp_path, {"python": script} if script else {})
    done = run(
        "quantize",
        saved("llama")[1],
        "-o",
        tmp_path / "out",
        "-sint4",
        "--calibration=self",
        python=tmp_path / "python",
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert advice in done.stderr


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("-s int4 --samples 4", 2, "--samples needs --calibration"),
        ("-s fp8 --activations static", 2, "--activations static needs --calibration"),
        ("-s fp8 --calibration self --kv-cache int8", 2, "--kv-cache takes fp8"),
        ("-s int4,fp8 --calibration self", 2, "one scheme"),
        ("-s int4 --calibration self --dry-run", 0, "Would write"),
    ],
)
def test_what_needs_no_python(options, status, message, saved, tmp_path):
    done = run("quantize", saved("llama")[1], "-o", tmp_path / "out", *options.split(), python="false")
    assert done.returncode == status
    assert message in done.stdout + done.stderr


def test_an_output_that_exists_is_refused_before_python_starts(saved, tmp_path):
    clquant.quantize_checkpoint(saved("llama")[1], tmp_path / "out", "int4")
    done = run("quantize", saved("llama")[1], "-o", tmp_path / "out", "-sint4", "--calibration=self", python="false")
    assert "--force" in done.stderr
