"""`clquant check` must pass what llm-compressor writes. These tests run in llm-compressor's own environment."""

import pytest
import torch
from datasets import Dataset
from llmcompressor import oneshot
from llmcompressor.modifiers.quantization import QuantizationModifier
from loaders.checkpoint_tools import TOKENS, load, save_model
from transformers import BertTokenizer

import clquant

PRESETS = [
    "W4A16",
    "W4A16_ASYM",
    "W8A16",
    "W8A8",
    "FP8",
    "FP8_DYNAMIC",
    "FP8_BLOCK",
    "NVFP4",
    "NVFP4A16",
    "MXFP4",
    "MXFP8",
]
CACHE = {"num_bits": 8, "type": "float", "strategy": "tensor", "dynamic": False, "symmetric": True}
INT4 = {"num_bits": 4, "strategy": "group", "group_size": 128}
MIXED = {
    "attention": {"targets": ["re:.*self_attn.*_proj"], "weights": {"num_bits": 8, "strategy": "channel"}},
    "mlp": {"targets": ["re:.*mlp.*_proj"], "weights": INT4},
}
CASES = [
    *(("llama", {"targets": "Linear", "scheme": preset}) for preset in PRESETS),
    ("llama", {"targets": "Linear", "scheme": "FP8", "kv_cache_scheme": CACHE}),
    ("llama", {"config_groups": MIXED}),
    ("qwen3_moe", {"targets": "Linear", "scheme": "W4A16"}),
    ("qwen3_moe", {"targets": "Linear", "scheme": "FP8_DYNAMIC"}),
    ("mixtral", {"targets": "Linear", "scheme": "FP8_DYNAMIC"}),
]


def compress_and_check(tmp_path, architecture, recipe):
    model = load(architecture, save_model(architecture, tmp_path / "original"))
    ignore = ["re:.*lm_head", "re:.*gate$", "re:.*vision_tower.*", "re:.*projector.*"]
    data = Dataset.from_dict({"input_ids": TOKENS, "attention_mask": torch.ones_like(TOKENS)})
    with torch.compiler.set_stance("force_eager"):
        modifier = QuantizationModifier(**recipe, ignore=ignore)
        oneshot(model=model, processor=BertTokenizer(), recipe=modifier, dataset=data, num_calibration_samples=2)
        model.save_pretrained(tmp_path / "quantized")
    return clquant.check_checkpoint(tmp_path / "quantized")


def test_finds_a_real_fault(tmp_path):
    """`ignore` has the file's names for the 15 modules in floats, and transformers 5.27 misses a scale for each."""
    report = compress_and_check(tmp_path, "llava", {"targets": "Linear", "scheme": "FP8_DYNAMIC"})
    assert [(found.rule, found.loaders, found.count) for found in report.findings] == [
        ("not-quantized", ("transformers-5",), 15)
    ]


@pytest.mark.parametrize(("architecture", "recipe"), CASES)
def test_passes(tmp_path, architecture, recipe):
    report = compress_and_check(tmp_path, architecture, recipe)
    assert report.loads, report.findings
    assert [finding for finding in report.findings if finding.severity == "warning"] == []
