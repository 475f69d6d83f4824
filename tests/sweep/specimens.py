"""A small model, saved once and kept for later runs."""

import json
import re
import shutil

import small_models
import torch
import transformers
from safetensors.torch import load_file

TOWER = re.compile(
    r"vis(ion|ual)|audio|image|video|speech|projector|connector|qformer|merger|resampler|vq|codec|2wav|tokenizer|mtp"
)
SPEECH_ENCODER = re.compile(r"(^|\.)(encoder|projector)\.")
ROUTER_OR_HEAD = re.compile(r"(^|\.)(\w*router\w*|gate|shared_expert_gate|(\w+_)?heads?|classifier)(\.|$)")


def load(kind, folder, **options):
    """The model, and the names that the loader found no weight for."""
    model, info = kind.from_pretrained(folder, dtype=torch.bfloat16, output_loading_info=True, **options)
    return model.eval(), set(info["missing_keys"])


def linear_weights(model):
    """The names of the matrices in the model's numbered layers, routers and heads apart, and of its experts."""
    names = [f"{name}.weight" for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)]
    names += [name for name, value in model.named_parameters() if value.ndim == 3 and re.search("expert|moe", name)]
    names = [name for name in names if re.search(r"\.\d+\.", f".{name.removesuffix('.weight')}")]
    return [name for name in names if not ROUTER_OR_HEAD.search(name)]


def save(model_type, folder):
    model, inputs = small_models.build(model_type)
    model.save_pretrained(folder / "saved")
    reloaded, missing = load(type(model), folder / "saved")
    weights = dict(reloaded.named_parameters(remove_duplicate=False))
    if any(not torch.equal(value, weights[name].to(value.dtype)) for name, value in model.named_parameters()):
        raise ValueError("transformers does not read back what it saved")
    inputs = inputs and small_models.working_inputs(reloaded)  # loading can leave a buffer in another type
    torch.save({"inputs": inputs, "weights": {name: value.data for name, value in weights.items()}}, folder / "data.pt")
    facts = {"class": type(model).__name__, "missing": sorted(missing), "linear": linear_weights(model)}
    facts["modules"] = {name: type(module).__name__ for name, module in model.named_modules()}
    facts["linear_modules"] = [name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)]
    saved = load_file(folder / "saved" / "model.safetensors")
    if any(weights[name].ndim == 3 and name not in saved for name in facts["linear"]):
        # As transformers holds it: under its own names, with all of a layer's experts in one tensor.
        model.save_pretrained(folder / "fused", save_original_format=False)
        if load(type(model), folder / "fused")[1] - missing:  # some types rename their own names again
            shutil.rmtree(folder / "fused")
    (folder / "facts.json").write_text(json.dumps(facts))


class Specimen:
    def __init__(self, model_type, cache):
        self.folder = cache / model_type
        if not (self.folder / "facts.json").exists():
            shutil.rmtree(self.folder, ignore_errors=True)
            save(model_type, self.folder)
        facts = json.loads((self.folder / "facts.json").read_text())
        data = torch.load(self.folder / "data.pt")
        self.class_name, self.missing = facts["class"], set(facts["missing"])
        tower = SPEECH_ENCODER if model_type.startswith("granite_speech") else TOWER
        self.linear = [name for name in facts["linear"] if not tower.search(name)] or facts["linear"]
        self.inputs, self.weights = data["inputs"], data["weights"]

    @property
    def kind(self):
        return getattr(transformers, self.class_name)
