"""transformers must load every checkpoint, and see in it the weights that clquant meant."""

import pytest
import torch
from checkpoint_tools import IS_NEWEST, TOKENS, clquant, dequantize, load, logits, quantize, relative_error
from safetensors.torch import load_file, save_file
from transformers import CompressedTensorsConfig

SCHEMES = ["mxfp4", "mxfp8", "nvfp4", "fp8", "fp8-block", "int8", "int4", "int4 --asymmetric"]
SCHEMES += ["int4 --scale-rule signed"]
NOT_FOR_FUSED_EXPERTS = ["mxfp8", "nvfp4", "fp8-block", "int4 --asymmetric"]
BF16_ROUNDING = 0.012


def check_round_trip(architecture, model, folder, *options, **inputs):
    """The loaded logits are the dequantized model's, and as near the original's as the weights' error allows."""
    report = quantize(model, folder / "quantized", *options, "--activations", "none")
    loaded = logits(load(architecture, folder / "quantized"), **inputs)
    plain = logits(load(architecture, dequantize(folder / "quantized", folder / "plain")), **inputs)
    assert relative_error(loaded, plain) < BF16_ROUNDING
    return report, plain


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("architecture", ["llama", "mixtral", "bert"])
def test_loads_with_the_dequantized_logits(original, tmp_path, request, architecture, scheme):
    if IS_NEWEST and architecture == "mixtral" and scheme in NOT_FOR_FUSED_EXPERTS:
        reason = "transformers 5 fuses experts with their plain scales only; clquant warns of it"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    report, plain = check_round_trip(architecture, original(architecture), tmp_path, *scheme.split())
    assert report["quantized_input_bytes"] > 0.85 * report["input_bytes"]
    weight_error = 10 ** (-report["snr_db"] / 20)
    assert 0 < relative_error(plain, logits(load(architecture, original(architecture)))) < 4 * weight_error


@pytest.mark.parametrize("scheme", ["mxfp4", "mxfp8", "fp8", "fp8-block", "int8"])
def test_generates_with_dynamic_activations(original, tmp_path, scheme):
    quantize(original("llama"), tmp_path / "out", scheme, "--activations", "dynamic")
    model = load("llama", tmp_path / "out")
    assert model.model.layers[0].mlp.up_proj.quantization_scheme.input_activations.dynamic
    assert model.generate(TOKENS[:1], min_new_tokens=4, max_new_tokens=4, do_sample=False).shape == (1, 28)
    assert relative_error(logits(model), logits(load("llama", original("llama")))) < (0.5 if "4" in scheme else 0.15)


@pytest.mark.parametrize(("scheme", "tolerance"), [("fp8", 0.15), ("int8", 0.1), ("nvfp4", 0.45)])
def test_static_activations(original, tmp_path, scheme, tolerance):
    model = load("llama", original("llama"))
    inputs = {}
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(lambda _, x, name=name: inputs.update({name: x[0].clone()}))
    expected = logits(model)
    save_file(inputs, tmp_path / "sample.safetensors")
    clquant("calibrate", tmp_path / "sample.safetensors", "-o", tmp_path / "table.json")
    quantize(original("llama"), tmp_path / "out", scheme, "--activations", tmp_path / "table.json")

    loaded = load("llama", tmp_path / "out")
    assert relative_error(logits(loaded), expected) < tolerance
    layer = loaded.model.layers[1].mlp.down_proj
    largest = inputs["model.layers.1.mlp.down_proj"].abs().max().item()
    if scheme == "nvfp4":
        assert layer.input_global_scale.item() == pytest.approx(2688 / largest, rel=2**-8)
    else:
        assert layer.input_scale.item() == pytest.approx(largest / {"fp8": 448, "int8": 127}[scheme], rel=2**-8)


def test_mixed_schemes_and_ignored_layers(original, tmp_path):
    options = ["--layer-scheme", "down_proj=fp8", "--layer-scheme", "layers.1.*.k_proj=mxfp4", "--ignore", "0.*.v_proj"]
    check_round_trip("llama", original("llama"), tmp_path, "int4", *options)
    layers = load("llama", tmp_path / "quantized").model.layers
    assert layers[0].mlp.down_proj.quantization_scheme.weights.num_bits == 8
    assert layers[0].mlp.up_proj.quantization_scheme.weights.type == "int"
    assert layers[1].self_attn.q_proj.quantization_scheme.weights.group_size == 32
    assert not hasattr(layers[0].self_attn.q_proj, "quantization_scheme")


@pytest.mark.parametrize("architecture", ["mixtral", "deepseek_v3"])
def test_experts_in_a_scheme_of_their_own(original, tmp_path, architecture):
    """What the warning about transformers 5 advises. DeepSeek has shared experts too."""
    check_round_trip(architecture, original(architecture), tmp_path, "nvfp4", "--layer-scheme", "experts=mxfp4")


def test_experts_left_alone_beside_integers(original, tmp_path):
    check_round_trip("mixtral", original("mixtral"), tmp_path, "int4", "--ignore", "experts")


@pytest.mark.parametrize("scheme", ["fp8", "mxfp4"])
def test_a_router_that_the_loader_renames(original, tmp_path, scheme):
    check_round_trip("phimoe", original("phimoe"), tmp_path, scheme)


@pytest.mark.parametrize("scheme", ["fp8", "int8"])
def test_a_model_whose_loader_reads_each_weight(original, tmp_path, scheme):
    check_round_trip("falcon", original("falcon"), tmp_path, scheme)


@pytest.mark.parametrize("options", ["", "--ignore layers.0.mlp --layer-scheme o_proj=int8"])
def test_multimodal_model_whose_names_the_loader_changes(original, tmp_path, options):
    image = torch.randn(1, 3, 16, 16, generator=torch.Generator().manual_seed(0)).bfloat16()
    prompt = torch.tensor([[5, 1, 1, 1, 1, 6, 7]])
    arguments = ["nvfp4", *options.split()]
    report, _ = check_round_trip("llava", original("llava"), tmp_path, *arguments, input_ids=prompt, pixel_values=image)
    quantized = [tensor["name"] for tensor in report["tensors"] if tensor["scheme"]]
    assert quantized
    assert all("language_model" in name for name in quantized)


@pytest.mark.parametrize(
    "options", ["int4", "fp8 --activations none", "fp8 --activations none --layer-scheme decoder=mxfp8"]
)
@pytest.mark.parametrize("architecture", ["t5", "whisper"])
def test_generates_by_the_route_in_the_summary(original, tmp_path, architecture, options):
    (route,) = [
        note
        for note in quantize(original(architecture), tmp_path / "out", *options.split())["notes"]
        if "generate()" in note
    ]
    if "run_compressed=False" in route:
        model = load(architecture, tmp_path / "out", quantization_config=CompressedTensorsConfig(run_compressed=False))
    else:
        assert "model.hf_quantizer.compressor.decompress_model(model)" in route
        model = load(architecture, tmp_path / "out")
        model.hf_quantizer.compressor.decompress_model(model)
    sound = torch.randn(1, 80, 16, generator=torch.Generator().manual_seed(0)).bfloat16()
    settings = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
    actual, expected = (
        torch.stack(one.generate(TOKENS[:1] if architecture == "t5" else sound, **settings)["logits"])
        for one in (model, load(architecture, dequantize(tmp_path / "out", tmp_path / "plain")))
    )
    assert relative_error(actual, expected) < BF16_ROUNDING


def stack_experts(model, folder):
    """Saves the model again with all of a layer's experts in one tensor."""
    tensors = {name: value for shard in model.glob("*.safetensors") for name, value in load_file(shard).items()}
    for experts in {name.split(".experts.")[0] + ".experts" for name in tensors if ".experts." in name}:
        gate, up, down = (
            torch.stack([tensors.pop(f"{experts}.{index}.{part}_proj.weight") for index in range(2)])
            for part in ("gate", "up", "down")
        )
        tensors |= {f"{experts}.gate_up_proj": torch.cat([gate, up], dim=1), f"{experts}.down_proj": down}
    folder.mkdir()
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_bytes((model / "config.json").read_bytes())
    return folder


@pytest.mark.parametrize("architecture", ["qwen2_moe", "qwen3_moe", "llama4"])
def test_experts_stored_as_one_tensor(original, tmp_path, architecture):
    expected = logits(load(architecture, original(architecture)))
    model = original(architecture)
    if architecture != "llama4":
        model = stack_experts(model, tmp_path / "stacked")
        assert not IS_NEWEST or torch.equal(logits(load(architecture, model)), expected)
    report, plain = check_round_trip(architecture, model, tmp_path, "int8")
    assert sum(".experts.1." in tensor["name"] for tensor in report["tensors"] if tensor["scheme"]) == 6
    assert relative_error(plain, expected) < 0.03
