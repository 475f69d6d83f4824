"""Asks vLLM's GPU kernels what they would take. Their answers are plain Python, given a compute capability."""

import contextlib
import copy
from unittest import mock

import torch
from vllm.model_executor.kernels.linear.mixed_precision import humming
from vllm.platforms import PlatformEnum
from vllm.platforms.cpu import CpuPlatform
from vllm.platforms.interface import DeviceCapability

GPUS = {"A100": DeviceCapability(8, 0), "H100": DeviceCapability(9, 0), "B200": DeviceCapability(10, 0)}

# The other kernels need packages that this environment lacks, or are slow fallbacks that accept anything.
BUILT_IN = ("Marlin", "Machete", "Cutlass")
allowed = list(BUILT_IN)


def allow_humming():
    """A whole installation has these kernels too."""
    allowed.append("Humming")
    humming.has_humming = lambda: True


@contextlib.contextmanager
def pretending(gpu):
    with mock.patch.multiple(
        CpuPlatform, _enum=PlatformEnum.CUDA, get_device_capability=classmethod(lambda *_, **__: GPUS[gpu])
    ):
        yield


def require_kernel(kernels, config):
    """Fails unless each GPU has a kernel for this layer in a bf16 model."""
    config = copy.copy(config)
    for field in ("act_type", "input_dtype", "out_dtype"):
        if hasattr(config, field):
            setattr(config, field, torch.bfloat16)
    for gpu in GPUS:
        with pretending(gpu):
            answers = {k.__name__: k.can_implement(config) for k in kernels if k.__name__.startswith(tuple(allowed))}
        if not any(accepts for accepts, _ in answers.values()):
            raise ValueError(f"no kernel on an {gpu} takes {config}: {answers}")
