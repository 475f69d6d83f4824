"""Torch versions of the compiled operations that vLLM's CPU runner needs: batch bookkeeping and attention."""

from itertools import pairwise

import torch
from vllm import _cpu_ops
from vllm.platforms import CpuArchEnum
from vllm.platforms.cpu import CpuPlatform
from vllm.v1.attention.backends import cpu_attn

sampled_logits = []

CpuPlatform.import_kernels = classmethod(lambda _: None)
# On an architecture that it does not know, vLLM takes the runner that needs no Triton.
CpuPlatform.get_cpu_architecture = classmethod(lambda _: CpuArchEnum.OTHER)
# The compiled attention takes an FP8 cache only with AVX-512.
cpu_attn.CPUAttentionBackend.supports_kv_cache_dtype = classmethod(lambda *_: True)
cpu_attn._get_attn_isa = lambda *_, **__: "vec"


def stand_in(function):
    for namespace in (_cpu_ops, torch.ops._C):
        setattr(namespace, function.__name__, function)
    return function


def token_ranges(starts):
    return [slice(start, stop) for start, stop in pairwise(starts.tolist())]


def batch(requests, starts):
    """For each row of the batch: the row, the request that it serves, and its tokens."""
    return zip(range(len(requests)), requests.tolist(), token_ranges(starts), strict=False)


@stand_in
def init_cpu_memory_env(*_):
    pass


@stand_in
def cpu_attn_get_scheduler_metadata(**_):
    pass


@stand_in
def gather_block_table_cpu(block_table, output, requests, _block_counts, padded_rows):
    output[: len(requests)] = block_table[requests]
    output[len(requests) : padded_rows] = 0


@stand_in
def compute_slot_mapping_cpu(block_table, slots, requests, starts, positions, block_size, is_enabled, padding):
    slots.fill_(padding)
    for _, request, tokens in batch(requests, starts) if is_enabled else ():
        blocks = block_table[request, positions[tokens] // block_size]
        slots[tokens] = blocks * block_size + positions[tokens] % block_size


@stand_in
def compute_slot_mapping_kernel_impl(starts, positions, block_table, slots, block_size):
    compute_slot_mapping_cpu(block_table, slots, torch.arange(len(starts) - 1), starts, positions, block_size, True, -1)


@stand_in
def prepare_prefill_inputs_cpu(input_ids, _next_tokens, requests, starts, all_ids, prompt_lengths, computed):
    for _, request, tokens in batch(requests, starts):
        if computed[request] < prompt_lengths[request]:
            input_ids[tokens] = all_ids[request].narrow(0, int(computed[request]), tokens.stop - tokens.start)


@stand_in
def prepare_pos_seq_lens_cpu(requests, starts, computed, positions, lengths):
    lengths.zero_()
    for row, request, tokens in batch(requests, starts):
        lengths[row] = computed[request] + tokens.stop - tokens.start
        positions[tokens] = torch.arange(computed[request], lengths[row])


@stand_in
def combine_sampled_and_draft_tokens_cpu(input_ids, requests, last_sampled, starts, lengths, prompt_lengths, *_):
    last_tokens = starts[1 : len(requests) + 1].long() - 1
    is_decoding = lengths[: len(requests)] > prompt_lengths[requests]
    input_ids[last_tokens[is_decoding]] = last_sampled[requests[is_decoding]].flatten().to(input_ids.dtype)
    return last_tokens


@stand_in
def post_update_cpu(requests, computed, last_sampled, _counts, sampled, has_sample, _rejected, starts, ids, lengths):
    for row, request in enumerate(requests.tolist()):
        if has_sample[row]:
            last_sampled[request] = ids[request, lengths[request]] = sampled[row, 0]
            lengths[request] += 1
    if starts is not None:
        computed[requests] += starts.diff()[: len(requests)]


@stand_in
def gumbel_sample_cpu(logits, *_):
    sampled_logits.append(logits.float().clone())
    return logits.argmax(dim=-1)


def to_cache(values, scale, cache):
    if cache.element_size() > 1:
        return values
    return (values / scale).clamp(-448, 448).to(torch.float8_e4m3fn).view(cache.dtype)


def from_cache(cache, blocks, length, scale):
    """Returns [heads, length, head size]."""
    values = cache[blocks]
    if cache.element_size() == 1:
        values = values.view(torch.float8_e4m3fn).float() * scale
    return values.float().transpose(0, 1).flatten(1, 2)[:, :length]


@stand_in
def cpu_attn_reshape_and_cache(key, value, key_cache, value_cache, slots, _isa, k_scale=1.0, v_scale=1.0, **_):
    tokens = (slots[: len(key)] >= 0).nonzero().flatten()
    block_size = key_cache.shape[2]
    for values, scale, cache in ((key, k_scale, key_cache), (value, v_scale, value_cache)):
        cache[slots[tokens] // block_size, :, slots[tokens] % block_size] = to_cache(values[tokens], scale, cache)


@stand_in
def cpu_attention_with_kv_cache(*, query, key_cache, value_cache, output, block_table, causal, **given):
    for row, tokens in enumerate(token_ranges(given["query_start_loc"])):
        length, count = int(given["seq_lens"][row]), tokens.stop - tokens.start
        blocks = block_table[row, : (length - 1) // key_cache.shape[2] + 1].long()
        output[tokens] = torch.nn.functional.scaled_dot_product_attention(
            query[tokens].float().transpose(0, 1),
            from_cache(key_cache, blocks, length, given["k_scale"]),
            from_cache(value_cache, blocks, length, given["v_scale"]),
            attn_mask=torch.arange(length) <= torch.arange(length - count, length)[:, None] if causal else None,
            scale=given["scale"],
            enable_gqa=True,
        ).transpose(0, 1)
