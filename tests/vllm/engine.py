"""Runs a checkpoint in vLLM's engine, in a child process, since an engine leaves global state behind."""

import dataclasses
import gc
import importlib
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import gpus
import quantized_ops
import runner_ops
import torch
from vllm import LLM, SamplingParams
from vllm.model_executor.models import registry

PROMPT = list(range(5, 101, 4))
NEW_TOKENS = 12

# What is imported here need not be imported again by each child.
for module in (
    "entrypoints.common.cli_args",
    "model_executor.models.llama",
    "model_executor.models.qwen3_moe",
    "models.deepseek_v4",
    "v1.worker.cpu.standalone_model_runner",
    "v1.worker.cpu_worker",
):
    importlib.import_module("vllm." + module)
# vLLM inspects a model's class in a new interpreter, which takes far longer than a test.
registry._run_in_subprocess = lambda inspect: inspect()
gc.freeze()


@dataclasses.dataclass
class Run:
    quantized: set  # vLLM's names of the modules that it loaded as quantized
    cache_scales: dict  # (keys, values) for each attention layer with an FP8 cache
    tokens: list = None
    logits: torch.Tensor = None  # before each of the tokens
    rounded_logits: torch.Tensor = None  # before the first, with the activations quantized too
    embedding: torch.Tensor = None


class Refusal(Exception):
    """vLLM did not load the checkpoint."""


def describe(model):
    modules = dict(model.named_modules())
    return Run(
        quantized={name for name, module in modules.items() if getattr(module, "is_decoded", False)},
        cache_scales={
            name: (module._k_scale.tolist(), module._v_scale.tolist())
            for name, module in modules.items()
            if getattr(module, "kv_cache_dtype", "").startswith("fp8")
        },
    )


def generate(llm, prompt, count):
    runner_ops.sampled_logits.clear()
    sampling = SamplingParams(temperature=0, max_tokens=count, ignore_eos=True, detokenize=False)
    tokens = llm.generate(prompt, sampling, use_tqdm=False)[0].outputs[0].token_ids
    return list(tokens), torch.cat(runner_ops.sampled_logits)


def run_here(folder, task, audio, has_humming, options):
    if has_humming:
        gpus.allow_humming()
    settings = {
        # In f32 the logits show an error that is far smaller than a quantization step.
        "dtype": "float32",
        "max_model_len": 64,
        "max_num_seqs": 1,
        "skip_tokenizer_init": True,
        "enforce_eager": True,
        "enable_prefix_caching": False,
        "async_scheduling": False,
        "kv_cache_memory_bytes": 1 << 24,
        "gpu_memory_utilization": 0.05,
        "distributed_executor_backend": "uni",
        "compilation_config": {"custom_ops": ["none"]},
        "kernel_config": {"enable_jit_warmup": False},
    }
    try:
        llm = LLM(str(folder), **settings | options)
    except Exception as error:
        raise Refusal(repr(error)) from error
    result = describe(llm.llm_engine.model_executor.driver_worker.get_model())
    prompt = {"prompt_token_ids": PROMPT}
    if audio is not None:
        prompt = {"encoder_prompt": {"prompt": "", "multi_modal_data": {"audio": audio}}, "decoder_prompt": prompt}
    if task == "embed":
        result.embedding = torch.tensor(llm.embed(prompt, use_tqdm=False)[0].outputs.embedding)
    else:
        result.tokens, result.logits = generate(llm, prompt, NEW_TOKENS)
        quantized_ops.activations.are_rounded = True
        result.rounded_logits = generate(llm, prompt, 1)[1][0]
    # Left to multiprocessing, tensors would go through shared memory that dies with this process.
    return pickle.dumps(result)


def run(folder, task="generate", audio=None, has_humming=False, **options):
    """`task` is generate or embed, and `options` go to vLLM's LLM."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return pickle.loads(child.submit(run_here, folder, task, audio, has_humming, options).result())
