"""A real language model still answers after quantization."""

import pytest
import torch
from checkpoint_tools import quantize
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def cached_model():
    snapshot_download(MODEL, allow_patterns=["*.json", "merges.txt", "model.safetensors"], ignore_patterns=["*/*"])
    return MODEL


@pytest.mark.parametrize("scheme", ["mxfp4", "mxfp8"])
def test_answers_a_question(cached_model, tmp_path, scheme):
    quantize(cached_model, tmp_path / "out", scheme)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "out")
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "out", dtype=torch.bfloat16)
    chat = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    answer = model.generate(**prompt, max_new_tokens=10, do_sample=False)[0, prompt["input_ids"].shape[1] :]
    assert "Paris" in tokenizer.decode(answer)
