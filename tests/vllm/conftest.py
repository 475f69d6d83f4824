"""vLLM reads these settings as it is imported, so they come before everything else."""

import os
import sys

import pytest

os.environ |= {
    # Nothing leaves this machine.
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    # The engine runs in the caller's process, where the stand-ins are, and compiles nothing.
    "VLLM_TARGET_DEVICE": "cpu",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_CPU_CI_ENV": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_CONFIGURE_LOGGING": "0",
    "TORCHDYNAMO_DISABLE": "1",
    # Each engine is a fork, which a thread pool would not survive.
    "OMP_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
sys.modules["triton"] = None


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """The folder of a tiny model, by its name in tiny_models.MODELS."""
    import functools

    import tiny_models

    return functools.cache(lambda name: tiny_models.save(name, tmp_path_factory.mktemp(name)))
