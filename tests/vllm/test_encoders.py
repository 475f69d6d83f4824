"""vLLM renames the modules of BERT and Whisper, so their configs must list more than the files' names."""

import engine
import pytest
import torch
import transformers
from loaders.checkpoint_tools import relative_error
from tiny_models import dequantized, quantize


@pytest.mark.parametrize(
    ("options", "modules"), [("int4 --layer-scheme attention=int8", 8), ("fp8 --ignore layer.0 --activations none", 4)]
)
def test_bert(original, tmp_path, options, modules):
    checkpoint, _ = quantize(original("bert"), tmp_path, options)
    run = engine.run(checkpoint, "embed", runner="pooling", skip_tokenizer_init=False)
    assert len(run.quantized) == modules
    with torch.no_grad():
        first_token = dequantized(checkpoint, transformers.BertModel)(torch.tensor([engine.PROMPT]))[0][0, 0]
    assert relative_error(run.embedding, first_token / first_token.norm()) < 1e-4


@pytest.mark.parametrize(
    ("options", "modules"),
    [("int8 --ignore fc1", 18), ("int4 --layer-scheme fc2=int8 --layer-scheme encoder_attn=nvfp4", 22)],
)
def test_whisper(original, tmp_path, options, modules):
    checkpoint, _ = quantize(original("whisper"), tmp_path, options)
    wave = torch.randn(16000, generator=torch.Generator().manual_seed(0)).numpy()
    run = engine.run(checkpoint, audio=(wave, 16000), skip_tokenizer_init=False, max_num_batched_tokens=1536)
    assert len(run.quantized) == modules
    features = transformers.WhisperFeatureExtractor()(wave, sampling_rate=16000, return_tensors="pt").input_features
    model = dequantized(checkpoint, transformers.WhisperForConditionalGeneration)
    with torch.no_grad():
        logits = model(features, decoder_input_ids=torch.tensor([engine.PROMPT + run.tokens[:-1]])).logits
    assert relative_error(run.logits, logits[0, len(engine.PROMPT) - 1 :]) < 1e-3
