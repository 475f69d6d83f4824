"""Whether transformers sees in a quantized checkpoint the model that clquant meant."""

import functools

import torch
from compressed_tensors.quantization import disable_quantization
from small_models import outputs_of
from specimens import load

BF16_ROUNDING = 0.012
QUANTIZATION_ERROR = 0.2


class MismatchError(Exception):
    pass


def relative_error(actual, expected):
    if actual.shape != expected.shape:
        return float("inf")
    return float((actual.float() - expected.float()).norm() / expected.float().norm().clamp_min(1e-20))


def weight_of(model, name):
    *path, last = name.split(".")
    module = functools.reduce(getattr, path, model)
    if isinstance(module, torch.nn.ModuleList) and last.endswith("_proj"):  # a quantized Llama 4 has its experts apart
        parts = ["gate_proj", "up_proj"] if last == "gate_up_proj" else [last]
        return torch.stack([torch.cat([getattr(one, part).weight.data for part in parts]).T for one in module])
    return getattr(module, last).data


def compare_weights(model, expected, tolerance, what):
    for name, value in expected.items():
        actual = weight_of(model, name)
        if not torch.equal(actual, value) and not relative_error(actual, value) < tolerance:
            raise MismatchError(f"{name} is not {what}")


def load_whole(specimen, folder):
    model, missing = load(specimen.kind, folder)
    # compressed-tensors makes the loader look for a quantized embedding's constant, which it then computes.
    if lacking := {name for name in missing - specimen.missing if not name.endswith(".embed_scale")}:
        raise MismatchError(f"in {folder.name} the loader finds no {min(lacking)}")
    return model


def load_plain(specimen, folder):
    """The dequantized model, once it is known to be near the original, and the share of it that was quantized."""
    model = load_whole(specimen, folder)
    compare_weights(model, specimen.weights, QUANTIZATION_ERROR, "near the original, once dequantized")
    sizes = {name: specimen.weights[name].numel() for name in specimen.linear if name in specimen.weights}
    changed = [name for name in sizes if not torch.equal(weight_of(model, name), specimen.weights[name])]
    return model, sum(sizes[name] for name in changed) / sum(sizes.values()) if sizes else 1.0


def compare(specimen, folder, plain):
    """Raises unless every weight, and the output where the model runs, are the dequantized model's."""
    model = load_whole(specimen, folder)
    if specimen.inputs:
        output = outputs_of(model, specimen.inputs)
        if not output.isfinite().all():
            raise MismatchError("the output is not finite")
    elif hasattr(model, "hf_quantizer"):  # it has none if the config says "dequantize"
        model.hf_quantizer.compressor.decompress_model(model)  # as its first call would
    compare_weights(model, {name: weight_of(plain, name) for name in specimen.weights}, BF16_ROUNDING, "as dequantized")
    if not specimen.inputs:
        return
    if '"input_activations": {' in (folder / "config.json").read_text():
        model.apply(disable_quantization)  # the dequantized model knows nothing of it
        output = outputs_of(model, specimen.inputs)
    error = relative_error(output, outputs_of(plain, specimen.inputs))
    if not error < 4 * BF16_ROUNDING:
        raise MismatchError(f"the output is off by {error:.3f}")
