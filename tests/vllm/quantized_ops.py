"""Torch in place of vLLM's quantized kernels.

vLLM chooses the scheme, makes the parameters, and loads and fuses them. A stand-in then decodes whatever is in the
layer, with vLLM's own helpers, and multiplies in floats.
"""

import types
from unittest import mock

import gpus
import torch
from compressed_tensors.compressors.pack_quantized.helpers import unpack_from_int32
from vllm.model_executor.kernels import linear
from vllm.model_executor.layers.fused_moe import FusedMoEMethodBase, unquantized_fused_moe_method
from vllm.model_executor.layers.fused_moe.experts import fused_humming_moe
from vllm.model_executor.layers.quantization.compressed_tensors import compressed_tensors_embedding
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors_moe import (
    CompressedTensorsMoEMethod,
)
from vllm.model_executor.layers.quantization.utils import nvfp4_emulation_utils as fp4
from vllm.model_executor.layers.quantization.utils.quant_utils import unpack_quantized_values_into_int32
from vllm.platforms import PlatformEnum

# Off at first, so that a run can be compared closely with the dequantized model.
activations = types.SimpleNamespace(are_rounded=False)


def spread(scales, like):
    for axis in (0, 1):
        scales = scales.repeat_interleave(like.shape[axis] // scales.shape[axis], axis)
    return scales


def unpack(words, integers, axis):
    """vLLM's own helper knows only codes that cross no word."""
    bits = integers.size_bits
    if 32 % bits == 0:
        return unpack_quantized_values_into_int32(words, integers, axis)
    shape = [size * 32 // bits if at == axis else size for at, size in enumerate(words.shape)]
    return unpack_from_int32(words, bits, shape, axis).int() + 2 ** (bits - 1)


def decode(codes, scales, *, integers=None, zero_points=None, multiplier=1.0):
    """`integers` is vLLM's type of packed integer codes."""
    if codes.dtype == torch.int32:
        values = unpack(codes, integers, 1).float()
        values -= integers.bias if zero_points is None else spread(unpack(zero_points, integers, 0), values)
    else:
        values = fp4.break_fp4_bytes(codes, torch.float32) if codes.dtype == torch.uint8 else codes.float()
    scales = torch.exp2(scales.float() - 127) if scales.dtype == torch.uint8 else scales.float()
    return values * spread(scales * multiplier, values)


def round_input(x, codes_dtype, static_scale):
    """Rounds as kernels do that multiply in FP8, int8 or NVFP4, whose static scale is a global scale."""
    if codes_dtype == torch.uint8:
        return fp4.ref_nvfp4_quant_dequant(x, static_scale.reshape(1), 16)
    largest = 127 if codes_dtype == torch.int8 else 448
    scale = x.abs().amax(-1, keepdim=True).clamp_min(1e-12) / largest if static_scale is None else static_scale
    codes = (x / scale).clamp(-largest, largest)
    return (codes.round() if codes_dtype == torch.int8 else codes.to(codes_dtype).float()) * scale


def parameter(layer, name):
    found = getattr(layer, name, None)
    return None if found is None else found.data


class LinearKernel:
    gpu_kernels = ()
    has_8_bit_inputs = False

    def __init__(self, config, **_):
        self.config = config

    @classmethod
    def can_implement(cls, config):
        gpus.require_kernel(cls.gpu_kernels, config)
        return True, None

    is_supported = staticmethod(lambda *_: (True, None))
    _supports_quant_scheme = staticmethod(lambda *_: True)
    executed_activation_key = staticmethod(lambda key: key)
    input_quant_key = staticmethod(lambda: None)

    def process_weights_after_loading(self, layer):
        codes = parameter(layer, "weight_packed" if hasattr(layer, "weight_packed") else "weight")
        global_scale = parameter(layer, "weight_global_scale")  # vLLM has inverted it
        self.codes_dtype = codes.dtype
        self.weight = decode(
            codes.t() if getattr(layer, "processed_weight_dims", None) == (0, 1) else codes,
            layer.weight_scale.data,
            integers=getattr(self.config, "weight_type", None),
            zero_points=parameter(layer, "weight_zero_point"),
            multiplier=1.0 if global_scale is None else global_scale,
        )
        layer.is_decoded = True

    def apply_weights(self, layer, x, bias=None):
        values = x.float()
        static_scale = parameter(layer, "input_scale" if self.has_8_bit_inputs else "input_global_scale_inv")
        if activations.are_rounded and (self.has_8_bit_inputs or static_scale is not None):
            values = round_input(values, self.codes_dtype, static_scale)
        return torch.nn.functional.linear(values, self.weight, None if bias is None else bias.float()).to(x.dtype)


for kind in ("", "_INT8", "_FP8", "_FP8_BLOCK", "_WFP8A16", "_MXFP8", "_MXFP4", "_NVFP4"):
    table = getattr(linear, f"_POSSIBLE{kind}_KERNELS")
    traits = {"gpu_kernels": table[PlatformEnum.CUDA], "has_8_bit_inputs": kind in ("_INT8", "_FP8", "_FP8_BLOCK")}
    table[PlatformEnum.CPU] = [type("StandIn", (LinearKernel,), traits)]
# Weight-only NVFP4 goes to Marlin by name.
linear.MarlinNvFp4LinearKernel = linear._POSSIBLE_NVFP4_KERNELS[PlatformEnum.CPU][0]


def look_up(ids, packed, scales, hidden, bits):
    """As the Triton kernel does it: no code crosses a word."""
    columns, per_word = torch.arange(hidden), 32 // bits
    codes = (packed[ids][:, columns // per_word] >> (columns % per_word * bits)) & (2**bits - 1)
    return (codes - 2 ** (bits - 1)) * spread(scales[ids], codes)


compressed_tensors_embedding._dequant_gather_triton = look_up
compressed_tensors_embedding.CompressedTensorsEmbeddingWNA16Int.process_weights_after_loading = lambda _, layer: (
    setattr(layer, "is_decoded", True)
)


def expert_weight(method, layer, matrix, expert):
    """`matrix` is w13, the gate above the up projection, or w2, the down projection."""

    def part(name):
        found = parameter(layer, f"{matrix}_{name}")
        return None if found is None else found[expert]

    if part("weight_scale") is None:
        return part("weight").float()
    global_scale = part("weight_global_scale")  # vLLM takes the gate's for both
    return decode(
        part("weight" if part("weight_packed") is None else "weight_packed"),
        part("weight_scale"),
        integers=getattr(method, "quant_type", None),
        zero_points=part("weight_zero_point"),
        multiplier=1.0 if global_scale is None else 1 / global_scale.flatten()[0],
    )


def apply_experts(method, layer, x, topk_weights, topk_ids, **_):
    def multiply(values, matrix, expert):
        if activations.are_rounded and getattr(method, "use_a16", None) is False:
            scale = parameter(layer, f"{matrix}_input_global_scale")[expert].min()
            values = round_input(values, torch.uint8, scale)
        return values @ expert_weight(method, layer, matrix, expert).t()

    result = torch.zeros(x.shape)
    for expert in topk_ids.unique().tolist():
        tokens, choices = (topk_ids == expert).nonzero(as_tuple=True)
        gate, up = multiply(x[tokens].float(), "w13", expert).chunk(2, dim=-1)
        output = multiply(torch.nn.functional.silu(gate) * up, "w2", expert)
        result[tokens] += output * topk_weights[tokens, choices, None]
    return result.to(x.dtype)


def with_torch_experts(method):
    def mark(layer):
        layer.is_decoded = isinstance(method, CompressedTensorsMoEMethod)

    method.process_weights_after_loading = mark
    method.get_fused_moe_quant_config = lambda _: None
    method.apply = types.MethodType(apply_experts, method)
    return method


def choose_expert_method(config, layer, layer_name, choose=CompressedTensorsMoEMethod.get_moe_method):
    """A method picks its GPU backend as it is made, and fails if there is none for its scheme and shapes."""
    for gpu in gpus.GPUS:
        with gpus.pretending(gpu), mock.patch.object(layer.moe_config, "in_dtype", torch.bfloat16):
            method = choose(config, layer, layer_name)
    return with_torch_experts(method)


CompressedTensorsMoEMethod.get_moe_method = staticmethod(choose_expert_method)
# A whole installation has Humming, which an H100 prefers to Marlin.
fused_humming_moe.has_humming = lambda: True
del fused_humming_moe.HummingExpertsBase.is_supported_config  # it only picks among Humming's kernels
FusedMoEMethodBase.is_monolithic = False
unquantized_fused_moe_method.select_unquantized_moe_backend = lambda **_: (None, None)
