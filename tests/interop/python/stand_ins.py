"""Small inputs, under the names that the examples in the documentation use."""

import wave

import numpy as np
import onnx
import safetensors.torch
import torch
import transformers
from huggingface_hub import snapshot_download

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = ["Why is the sky blue?", "Write a function that reverses a list.", "Name three rivers in Europe."]

CNN = """
<ir_version: 9, opset_import: ["" : 17]>
cnn (float[N, 3, 32, 32] input) => (float[N, 10] logits) {
    conv1 = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (input, w1)
    relu1 = Relu(conv1)
    conv2 = Conv <pads = [1, 1, 1, 1]> (relu1, w2)
    sum = Add(conv2, relu1)
    relu2 = Relu(sum)
    pooled = MaxPool <kernel_shape = [4, 4], strides = [4, 4]> (relu2)
    features = Flatten(pooled)
    logits = Gemm <transB = 1> (features, w3, b3)
}
"""


def save_llama(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        snapshot_download(REAL_MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    )
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), tie_word_embeddings=True, **sizes)
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def save_cnn(path):
    model = onnx.parser.parse_model(CNN)
    for name, shape in {"w1": (8, 3, 3, 3), "w2": (8, 8, 3, 3), "w3": (10, 128), "b3": (10,)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(0.2 * torch.randn(shape).numpy(), name))
    onnx.save(model, path)


def save_samples(folder):
    for name in ("samples", "more-samples", "activations"):
        (folder / name).mkdir()
    for index in range(4):
        for name in ("samples", "more-samples"):
            np.save(folder / name / f"{index}.npy", torch.randn(4, 3, 32, 32).numpy())
        x = torch.randn(4, 64, 128)
        tensors = {"conv1": x[0], "layer1.relu": x[1].relu(), "attention.softmax": x[2].softmax(-1), "fc": 5 * x[3]}
        safetensors.torch.save_file(tensors, folder / "activations" / f"{index}.safetensors")


def save_recording(path):
    with wave.open(str(path), "wb") as recording:
        recording.setparams((1, 2, 16000, 0, "NONE", ""))
        recording.writeframes((3000 * np.sin(np.arange(16000) / 10)).astype(np.int16).tobytes())


def prepare(folder):
    torch.manual_seed(0)
    save_llama(folder / "model")
    save_cnn(folder / "model.onnx")
    save_samples(folder)
    save_recording(folder / "speech.wav")
    weight = torch.randn(256, 512)
    np.save(folder / "weights.npy", weight.numpy())
    tensors = {"weight": weight, "other": torch.randn(128, 256).bfloat16()}
    safetensors.torch.save_file(tensors, folder / "weights.safetensors")
    (folder / "prompts.txt").write_text("\n".join(PROMPTS) + "\n")
    return folder
