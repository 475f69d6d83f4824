import json
import runpy
import subprocess
import sys

import pytest
import stand_ins
import torch
import transformers
from markdown_examples import ROOT
from safetensors.torch import load_file

import clquant
from clquant import _native


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_writes_what_the_command_writes(inputs, tmp_path):
    options = {"group_size": 64, "asymmetric": True, "ignore": "o_proj", "layer_schemes": {"down_proj": "int8"}}
    report = clquant.quantize_checkpoint(inputs / "model", tmp_path / "ours", "int4", device="reference", **options)
    flags = (
        "--scheme int4 --group-size 64 --asymmetric --ignore o_proj --layer-scheme down_proj=int8 --device reference"
    )
    command = [_native.DIRECTORY / "clquant", "quantize", inputs / "model", "-o", tmp_path / "theirs", *flags.split()]
    (printed,) = json.loads(subprocess.run([*command, "--json"], check=True, capture_output=True).stdout)["outputs"]
    assert report.quantized_input_bytes == report.converted_input_bytes == printed["quantized_input_bytes"]
    assert contents(tmp_path / "ours") == contents(tmp_path / "theirs")
    assert report.output_bytes == (report.path / "model.safetensors").stat().st_size
    tensors = {row.name.removeprefix("model.layers.0."): row for row in report.tensors}
    assert (tensors["mlp.down_proj.weight"].scheme, tensors["mlp.down_proj.weight"].shape) == ("int8", (128, 256))
    assert tensors["self_attn.o_proj.weight"].reason


def test_several_schemes_and_back(inputs, tmp_path):
    reports = clquant.quantize_checkpoint(inputs / "model", tmp_path / "out", ["mxfp4", "mxfp8"], device="reference")
    assert [report.path.name for report in reports] == ["mxfp4", "mxfp8"]
    clquant.dequantize_checkpoint(reports[1].path, tmp_path / "back", dtype=torch.float32, device="reference")
    name = "model.layers.1.mlp.up_proj.weight"
    before, after = (load_file(folder / "model.safetensors")[name] for folder in (inputs / "model", tmp_path / "back"))
    assert 0 < (after - before).norm() < 0.04 * before.norm()


def test_an_exception_from_progress_ends_the_job_and_leaves_nothing_loadable(inputs, tmp_path):
    context, output = clquant.Context("reference"), tmp_path / "out"
    with pytest.raises(ZeroDivisionError):
        clquant.quantize_checkpoint(inputs / "model", output, "fp8", device=context, progress=lambda *_: 1 / 0)
    assert not output.exists()
    with pytest.raises(clquant.InputError, match="progress callback"):
        use_context = lambda *_: clquant.Calibrator(device=context)  # noqa: E731
        clquant.quantize_checkpoint(inputs / "model", output, "fp8", device=context, progress=use_context)
    seen = []
    clquant.quantize_checkpoint(inputs / "model", output, "fp8", device=context, progress=lambda *now: seen.append(now))
    assert seen[-1][1] == seen[-1][2] > 0
    with pytest.raises(FileExistsError):
        clquant.quantize_checkpoint(inputs / "model", output, "fp8", device=context)


def largest_mlp_input(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model, seen = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="auto"), []
    model.model.layers[1].mlp.register_forward_pre_hook(lambda _, args: seen.append(args[0].abs().max().item()))
    for prompt in stand_ins.PROMPTS:
        chat = [{"role": "user", "content": prompt}]
        model.model(tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt"))
    return max(seen)


@pytest.mark.parametrize(
    ("scheme", "name", "expected"),
    [
        ("fp8", "input_scale", lambda largest: largest / 448),
        ("int8", "input_scale", lambda largest: largest / 127),
        ("nvfp4", "input_global_scale", lambda largest: 2688 / largest),
    ],
)
def test_the_example_goes_from_prompts_to_static_scales(inputs, tmp_path, monkeypatch, scheme, name, expected):
    model, output = inputs / "model", tmp_path / "out"
    monkeypatch.setattr(sys, "argv", ["", str(model), str(inputs / "prompts.txt"), f"-o{output}", f"--scheme={scheme}"])
    runpy.run_path(str(ROOT / "examples/static_activations.py"), run_name="__main__")
    scale = load_file(output / "model.safetensors")[f"model.layers.1.mlp.up_proj.{name}"]
    assert scale.item() == pytest.approx(expected(largest_mlp_input(model)), rel=2**-7)
    group = json.loads((output / "config.json").read_text())["quantization_config"]["config_groups"]["group_0"]
    assert group["input_activations"]["dynamic"] == ("local" if scheme == "nvfp4" else False)

    tokens = torch.arange(100, 124)[None]
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        load = transformers.AutoModelForCausalLM.from_pretrained
        before, after = (load(folder, dtype=torch.bfloat16)(tokens).logits.float() for folder in (model, output))
    assert (after - before).norm() < (0.35 if scheme == "nvfp4" else 0.12) * before.norm()


def test_the_example_has_the_option_that_a_warning_suggests(inputs, tmp_path, monkeypatch):
    table = tmp_path / "table.json"
    operands = [str(inputs / "model"), str(inputs / "prompts.txt")]
    monkeypatch.setattr(sys, "argv", ["", *operands, f"-o{tmp_path}/out", f"--table={table}", "--ignore-beyond=1"])
    runpy.run_path(str(ROOT / "examples/static_activations.py"), run_name="__main__")
    assert 0.9 < max(row.high for row in clquant.Calibration.load(table).values()) <= 1
