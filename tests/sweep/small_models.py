"""A small random model of any type that transformers has, from its default configuration."""

import copy
import inspect
import re

import torch
import transformers
from transformers.models.auto import modeling_auto

MOST_PARAMETERS = 12_000_000
VOCABULARY = 160

# The first task that has a class for a type gives the class.
TASKS = [
    "IMAGE_TEXT_TO_TEXT",
    "MULTIMODAL_LM",
    "SPEECH_SEQ_2_SEQ",
    "SEQ_TO_SEQ_CAUSAL_LM",
    "MASKED_LM",
    "CAUSAL_LM",
    "CTC",
    "ZERO_SHOT_IMAGE_CLASSIFICATION",
    "IMAGE_CLASSIFICATION",
    "OBJECT_DETECTION",
    "SEMANTIC_SEGMENTATION",
    "DEPTH_ESTIMATION",
]
DEPTH = re.compile(r"(\w+_)?(num_hidden_layers|num_layers|n_layers?)|(\w*_)?(en|de)coder_layers|depth|num_blocks")

# For each kind of setting, the largest value that it keeps. No two widths of a layer are equal, so that a transposed
# matrix cannot pass.
COUNTS = {
    r"\w*vocab\w*_size\w*|n_words": VOCABULARY,
    r"(\w+_)?(num|n)_(local_|routed_)?experts|num_experts_per_tok\w*|moe_(top_?)?k|top_k_experts|zero_expert_num": 2,
    r"n_group|topk_group|first_k_dense_replace|num_dense_layers|n_shared_experts|moe_layer_start_index": 1,
    r"max_position_embeddings|n_positions": 512,
    r"(\w*intermediate|\w*ffn?|\w*mlp|\w*feed_?forward|\w*expert)(_hidden)?_(size|dim)(_mlp)?|d_ff|d_inner|dff": 96,
}
MODEL_WIDTH = (
    r"(?!\w*(intermediate|ffn?|mlp|expert)_)(\w+_)?(hidden_size|hidden_dim|d_model|embed_dim|embedding_(size|dim))"
    r"|n_embd|dim|emb_dim|\w*(projection|proj|output)_dim|hidden_size_\w+|lru_width"
)
HEADS = r"(\w+_)?(num|n)_(\w+_)?heads?(_\w+)?|\w+_attention_heads"
HEAD_WIDTH = r"(\w+_)?(head_(dim|size)|d_head|lora_rank)|d_kv|kv_channels"
NARROW = COUNTS | {MODEL_WIDTH: 64, HEADS: 2, HEAD_WIDTH: 32, r"qk_(rope|nope)_head_dim|rotary_dim": 16}
WHOLE_HEADS = COUNTS | {MODEL_WIDTH: 256, HEADS: 2}
SMALL_BACKBONE = {"model_type": "resnet", "depths": [1] * 4, "hidden_sizes": [32] * 4, "out_indices": [2, 3, 4]}

# What the default configurations of some types leave open, or tie to the sizes above.
MAMBA = {"mamba_n_heads": 2, "mamba_d_head": 64, "mamba_d_state": 16, "mamba_chunk_size": 8}
SETTINGS = {
    "autoformer informer time_series_transformer": {"prediction_length": 4, "context_length": 4},
    "bamba": MAMBA | {"attn_layer_indices": [1]},
    "chameleon": {"vocabulary_map": {"<image>": 1}},
    "dbrx": {
        "attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0},
        "ffn_config": {"ffn_hidden_size": 96},
    },
    "dots1": {"n_routed_experts": 2, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "ernie4_5_vl_moe_text": {"moe_intermediate_size": [96, 32]},
    "esm": {"vocab_size": VOCABULARY, "pad_token_id": 1, "mask_token_id": 2},
    "falcon_h1": MAMBA | {"mamba_d_ssm": 128},
    "gemma3n_text": {"num_kv_shared_layers": 0},
    "granitemoehybrid": MAMBA | {"layer_types": ["mamba", "attention"]},
    "hunyuan_v1_dense hunyuan_v1_moe hunyuan_vl_text ministral": {"head_dim": 32},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "mamba2": {"num_heads": 4, "n_groups": 1, "chunk_size": 8},
    "wav2vec2-bert wav2vec2-conformer": {"vocab_size": VOCABULARY},
    "mimi mimi_decoder": {"upsample_groups": 64, "num_filters": 4, "codebook_size": 32, "num_quantizers": 2},
}


def model_classes():
    """The name of one class for each model type."""
    mappings = [getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES") for task in TASKS]
    mappings.append(modeling_auto.MODEL_MAPPING_NAMES)
    mappings += [value for name, value in vars(modeling_auto).items() if re.fullmatch("MODEL_FOR_.*_NAMES", name)]
    classes = {}
    for mapping in mappings:
        for model_type, name in mapping.items():
            classes.setdefault(model_type, name if isinstance(name, str) else name[0])
    return dict(sorted(classes.items()))


def telling_layers(settings, depth):
    """The first layer of each kind, and at least two."""
    lists = [value for value in settings.values() if isinstance(value, list) and len(value) == depth]
    lists = [values for values in lists if all(isinstance(value, str) for value in values)]
    firsts = {values.index(value) for values in lists for value in values}
    return sorted(firsts if len(firsts) > 1 else {0, 1})


def cut_depth(settings):
    if isinstance(settings.get("depths"), list):  # a model in stages keeps them all
        settings["depths"] = [1] * len(settings["depths"])
        return
    depths = {key: value for key, value in settings.items() if DEPTH.fullmatch(key) and type(value) is int}
    layer_types = settings.get("layers_block_type")
    for depth in {*depths.values(), len(layer_types) if isinstance(layer_types, list) and not depths else 0}:
        if depth <= 2:
            continue
        kept = telling_layers(settings, depth)
        for key, value in settings.items():
            if depths.get(key) == depth:
                settings[key] = len(kept)
            elif isinstance(value, list) and len(value) == depth:
                settings[key] = [value[index] for index in kept]
        for_layers = {int(index): value for index, value in (settings.get("per_layer_config") or {}).items()}
        if for_layers:
            settings["per_layer_config"] = {new: for_layers[old] for new, old in enumerate(kept) if old in for_layers}
        if "out_indices" in settings:
            settings["out_indices"] = settings["out_features"] = None


def shrink(settings, limits):
    if settings.get("model_type") == "timm_backbone":  # which needs another package
        return dict(SMALL_BACKBONE)
    settings = {key: shrink(value, limits) if isinstance(value, dict) else value for key, value in settings.items()}
    if not all(isinstance(key, str) for key in settings):
        return settings
    cut_depth(settings)
    for key, value in settings.items():
        found = [limit for pattern, limit in limits.items() if re.fullmatch(pattern, key)]
        if type(value) is int and found:
            settings[key] = min(value, found[-1])
        elif type(value) is int and value >= VOCABULARY and re.search(r"token_(id|index)$|^pad_index$", key):
            settings[key] = VOCABULARY - 1 - value % 32
        elif value is None and re.fullmatch(r"num_key_value_heads|(num|n)_(local_|routed_)?experts", key):
            settings[key] = 2 if "heads" in key or "moe" in settings.get("model_type", "") else None
        elif key == "mrope_section" and limits is NARROW:
            settings[key] = [16 - 4 * (len(value) - 1)] + [4] * (len(value) - 1)
    if "qk_head_dim" in settings and limits is NARROW:
        settings["qk_head_dim"] = 32
    if settings.get("qk_rope_head_dim") and "head_dim" in settings and "qk_nope_head_dim" in settings:
        settings["head_dim"] = settings["qk_rope_head_dim"]
    if settings.get("out_indices") is None:
        settings.pop("stage_names", None)
    for model_types, values in SETTINGS.items():
        if settings.get("model_type") in model_types.split():
            settings |= values
    return settings


def candidate_inputs(model):
    """Inputs that the model might take, the fullest first."""
    config, generator = model.config, torch.Generator().manual_seed(0)
    vision = getattr(config, "vision_config", None) or config
    side = getattr(vision, "image_size", None) or 64
    side = min(side if isinstance(side, int) else side[0], 384)
    bins, frames = getattr(config, "num_mel_bins", 80), 2 * getattr(config, "max_source_positions", 32)

    def noise(*shape):
        return torch.randn(shape, generator=generator).to(model.dtype)

    tokens = torch.randint(5, 30, (1, 8), generator=generator)
    text = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    image = {"pixel_values": noise(1, getattr(vision, "num_channels", 3), side, side)}
    sounds = [{"input_values": noise(1, 2000)}, {"input_features": noise(1, bins, frames)}]
    sounds.append({"input_features": noise(1, 64, getattr(config, "feature_projection_input_dim", bins))})
    accepted = inspect.signature(model.forward).parameters
    for inputs in (text, image, *sounds, text | image):
        if next(iter(inputs)) in accepted:
            extra = {"decoder_input_ids": tokens, "use_cache": False}
            yield inputs | {name: value for name, value in extra.items() if name in accepted}


def outputs_of(model, inputs):
    """The first float tensor that the model returns, other than a loss."""
    torch.manual_seed(0)
    with torch.no_grad():
        result = model(**copy.deepcopy(inputs))
    values = result.values() if isinstance(result, dict) else result if isinstance(result, tuple) else [result]
    return next(v for v in values if torch.is_tensor(v) and v.is_floating_point() and v.numel() > 1).float()


def working_inputs(model):
    for inputs in candidate_inputs(model):
        try:
            if outputs_of(model, inputs).isfinite().all():
                return inputs
        except Exception:  # any failure means that the model wants other inputs
            continue
    return None


def randomized(kind, config):
    with torch.device("meta"):
        empty = kind(copy.deepcopy(config))
    size = sum(value.numel() for value in (*empty.parameters(), *empty.buffers()))
    if size > MOST_PARAMETERS:
        raise ValueError(f"it still has {size} parameters")
    torch.manual_seed(0)
    model = kind(config)
    for parameter in model.parameters():
        if parameter.ndim in (2, 3) and parameter.requires_grad:  # some start as zeros, which every scheme gets right
            torch.nn.init.normal_(parameter, std=0.5 * parameter.shape[-1] ** -0.5)
    return model.to(torch.bfloat16).eval()


def build(model_type):
    """The model, and inputs that it runs on or None. The narrowest layers are tried first."""
    kind = getattr(transformers, model_classes()[model_type])
    config_class = transformers.CONFIG_MAPPING[model_type]
    defaults, idle, failure = config_class().to_dict(), None, None
    for limits in (NARROW, WHOLE_HEADS, COUNTS):
        try:
            model = randomized(kind, config_class.from_dict(shrink(copy.deepcopy(defaults), limits)))
        except Exception as error:  # configurations refuse in many ways
            failure = failure or error
            continue
        inputs = working_inputs(model)
        if inputs or not any(candidate_inputs(model)):
            return model, inputs
        idle = idle or model
    if idle is None:
        raise failure
    return idle, None
