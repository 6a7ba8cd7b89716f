"""A tiny random model of any of transformers' model types, and inputs for it."""

import copy
import inspect
import re

import torch
import transformers as hf
from transformers.models.auto import modeling_auto

MOST_PARAMETERS = 20_000_000
VOCABULARY, TOKENS = 96, 9  # longer than the windows below

_SMALL = {
    32: "hidden_size d_model n_embd dim embed_dim embedding_size word_embed_proj_dim "
    "projection_dim projection_size pooler_hidden_size cross_attention_hidden_size out_hidden_size "
    "output_hidden_size encoder_hidden_size text_embed_dim vision_embed_dim input_embedding_size "
    "output_embedding_size true_hidden_size intra_bottleneck_size lru_width mamba_d_ssm "
    "upsample_groups text_hidden_size audio_hidden_size condition_dim cross_hidden_size "
    "reassemble_hidden_size",
    16: "intermediate_size d_ff ffn_dim n_inner hidden_dim encoder_ffn_dim decoder_ffn_dim dff "
    "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size "
    "dense_intermediate_size intermediate_size_mlp ffn_hidden_size expert_ffn_hidden_size mlp_dim "
    "moe_shared_expert_intermediate_size kv_lora_rank q_lora_rank num_conv_pos_embeddings",
    8: "head_dim d_kv global_head_dim v_head_dim kv_channels swa_head_dim swa_v_head_dim "
    "qk_head_dim linear_key_head_dim linear_value_head_dim linear_head_dim mamba_d_state "
    "ssm_state_size hidden_size_per_layer_input num_mel_bins mamba_chunk_size laurel_rank "
    "cross_head_dim num_filters fusion_hidden_size context_size",
    4: "num_attention_heads n_head n_heads num_heads encoder_attention_heads attention_heads "
    "decoder_attention_heads encoder_num_attention_heads decoder_num_attention_heads "
    "num_local_experts num_experts n_routed_experts moe_num_experts mamba_n_heads mamba_num_heads "
    "qk_rope_head_dim qk_nope_head_dim rotary_dim linear_num_key_heads linear_num_value_heads "
    "cross_num_attention_heads coordinate_size num_queries "
    "linear_num_heads num_conv_pos_embedding_groups swa_num_attention_heads "
    "sliding_window local_attention attention_chunk_size sliding_window_size patch_size",
    2: "num_experts_per_token num_experts_per_tok moe_topk moe_k top_k_experts num_query_tokens",
    1: "n_shared_experts n_group topk_group n_groups first_k_dense_replace indexer_kv_heads",
    0: "num_kv_shared_layers",
    12: "image_size",
    VOCABULARY: "vocab_size vocab_size_per_layer_input decoder_vocab_size",
    64: "max_position_embeddings n_positions original_max_position_embeddings max_target_positions",
    TOKENS: "max_source_positions",
}
_SIZES = {name: size for size, names in _SMALL.items() for name in names.split()}
_DEPTHS = [
    "num_hidden_layers",
    "n_layer",
    "n_layers",
    "num_layers",
    "encoder_layers",
    "decoder_layers",
    "depth",
    "num_decoder_layers",
    "num_encoder_layers",
]
_DERIVED = ("layer_types", "out_features", "out_indices", "stage_names", "per_layer_config")
_REQUIRED = {"head_dim", "vocab_size", "num_experts_per_tok", "n_routed_experts"}
_REQUIRED |= {"n_shared_experts", "moe_intermediate_size"}
"""Some types leave these None by default, and cannot be built so."""
_THREE_AXES = ("glm4v_text", "glm_image_text", "glm_ocr_text", "qwen2_vl", "qwen2_5_vl")
_THREE_AXES += ("paddleocr_vl_text", "qwen2_5_omni_text", "qwen3_omni_moe_text")
_RESNET = {"embedding_size": 8, "hidden_sizes": [8] * 4, "depths": [1] * 4}
_IMAGE_TOKENS = {"vocabulary_map": {"<image>": VOCABULARY - 1, "IMGIMGBZ": 1}}
_SMALL_VQ = {"base_channels": 32, "channel_multiplier": [1], "num_res_blocks": 1}
_INDEXER = {"indexer_n_heads": 2, "indexer_head_dim": 8, "indexer_budget": 4}
_INDEXER |= {"indexer_kv_heads": 1, "indexer_compress_ratio": 2}
_HYBRID = {"layers_block_type": ["linear_attention", "hybrid", "hybrid"], "num_hidden_layers": 3}
_HYBRID |= {"attention_hidden_size": 64, "attention_head_dim": 16, "num_key_value_heads": 4}
_DEFAULTS = {
    "autoformer": {"prediction_length": 2},
    "chameleon": _IMAGE_TOKENS,
    "dbrx": {"attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0}},
    "emu3": _IMAGE_TOKENS,
    "informer": {"prediction_length": 2},
    "moonshine_streaming": {"num_key_value_heads": 8},
    "time_series_transformer": {"prediction_length": 2},
}
"""What a type cannot be built without, at any size."""
_SPECIAL = {
    "bamba": {"attn_layer_indices": [1], "mamba_d_head": 16},
    "blip-2": {"image_token_index": VOCABULARY - 1},
    "chameleon_vqgan": _SMALL_VQ,
    "dia": {"delay_pattern": [0]},
    "dia_decoder": {"num_channels": 1},
    "emu3_vqgan": _SMALL_VQ,
    "esm": {"pad_token_id": 1},
    "glm4v_moe_text": {"head_dim": 8},
    "granitemoehybrid": {"layer_types": ["linear_attention", "full_attention"], "mamba_d_head": 16},
    "instructblip": {"image_token_index": VOCABULARY - 1},
    "instructblipvideo": {"video_token_index": VOCABULARY - 1},
    "layoutlmv3": {"shape_size": 8, "input_size": 12},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1},
    "longcat_flash": {"head_dim": 4},
    "musicgen_decoder": {"num_codebooks": 1},
    "musicgen_melody_decoder": {"num_codebooks": 1},
    "nemotron": {"num_key_value_heads": 2},
    "qwen2_5_omni_thinker": {"vision_start_token_id": VOCABULARY - 1},
    "qwen3_asr": {"eos_token_id": 2},
    "qwen3_omni_moe_thinker": {"vision_start_token_id": VOCABULARY - 1},
    "qwen4_exp_text": _INDEXER,
    "qwen4_moe_text": _INDEXER,
    "qwen4_text": _INDEXER,
    "swin": {"depths": [2], "num_heads": [4], "window_size": 2},
    "vit": {"pooler_output_size": 32},
    "vivit": {"tubelet_size": [2, 4, 4], "num_frames": 2},
    "vjepa2": {"pred_hidden_size": 32, "pred_num_attention_heads": 4, "pred_num_hidden_layers": 1},
    "xmod": {"default_language": "en_XX"},
    "zamba": _HYBRID,
    "zamba2": _HYBRID | {"mamba_headdim": 8, "hybrid_layer_ids": [1, 2]},
    "zaya": {"num_experts_per_tok": 1},
}
"""What a type's default config lacks, such as any attention layer."""

# At their defaults, attention is uniform and a cap does nothing, which would hide mistakes.
_STRONG = {"initializer_range": 0.2, "init_std": 0.2, "attn_logit_softcapping": 1.0}


class NotBuilt(Exception):
    """The sweep cannot make or run this type, with or without an adapter."""


_TABLES = ("FOR_SEQ_TO_SEQ_CAUSAL_LM", "FOR_SPEECH_SEQ_2_SEQ", "FOR_CAUSAL_LM")
_TABLES += ("FOR_IMAGE_TEXT_TO_TEXT",)


def model_types():
    """Those that any automatic class loads."""
    tables = (
        table for name, table in vars(modeling_auto).items() if name.endswith("MAPPING_NAMES")
    )
    named = (table for table in tables if table is not modeling_auto.CONFIG_MAPPING_NAMES)
    return sorted(
        {model_type for table in named for model_type in table if model_type in hf.CONFIG_MAPPING}
    )


def model_class(model_type):
    """With a language-model head if there is one, so that it can generate."""
    is_encoder = model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    first = [f"MODEL_{table}_MAPPING" for table in (_TABLES[:2] if is_encoder else _TABLES)]
    others = [name for name in vars(modeling_auto) if re.fullmatch("MODEL_.*MAPPING", name)]
    config_class, candidates = hf.CONFIG_MAPPING[model_type], []
    for table in (*first, "MODEL_MAPPING", *others):
        if config_class in (classes := getattr(modeling_auto, table)):
            found = classes[config_class]
            candidates.append(found[0] if isinstance(found, tuple | list) else found)
    # Some types, such as InternLM3, are only a config for another type's classes.
    own = [kind for kind in candidates if kind.config_class is config_class]
    if own or candidates:
        return (own or candidates)[0]
    raise NotBuilt("it has no automatic class")


def default_config(model_type):
    return hf.CONFIG_MAPPING[model_type](**_DEFAULTS.get(model_type, {}))


def _without_timm(config):
    """timm is no dependency, and none of its modules uses the interface. A ResNet stands in."""
    config = copy.deepcopy(config)
    for name, value in vars(config).items():
        if isinstance(value, hf.TimmBackboneConfig):
            stages = {"out_indices": [i % 5 for i in value.out_indices]}
            vars(config)[name] = hf.ResNetConfig(**_RESNET | stages)
        elif isinstance(value, hf.Gemma3nVisionConfig):
            words = {"vocab_offset": VOCABULARY - 1, "vocab_size": 1, "rms_norm_eps": 1e-6}
            vars(config)[name] = hf.ResNetConfig(**_RESNET | words, hidden_size=8)
    return config


def configs(default):
    """Ever less shrunken, as some types insist on equal heads, or on their pattern of layers."""
    for depth, key_heads in ((2, 2), (2, 4), (None, 2), (None, 4)):
        yield lambda depth=depth, key_heads=key_heads: _shrunk(default, depth, key_heads)


def _shrunk(config, depth, key_heads):
    values = {k: v for k, v in vars(config).items() if not k.startswith(("_", "ignore_keys"))}
    full = max((values[name] for name in _DEPTHS if isinstance(values.get(name), int)), default=0)
    kinds = values.get("layer_types")
    small = {}
    for name, value in values.items():
        if isinstance(value, hf.PreTrainedConfig):
            if not isinstance(value, hf.TimmBackboneConfig):  # which is replaced later
                value = _shrunk(value, depth, key_heads)
        elif name in _DERIVED or (name == "head_dim" and "qk_rope_head_dim" in values):
            continue
        elif value is None and name in _REQUIRED:
            value = _SIZES[name]
        elif name in _STRONG and value:
            value = _STRONG[name]
        elif type(value) is int:
            if name.endswith(("key_value_heads", "kv_heads")) and name not in _SIZES:
                value = key_heads
            elif name in _DEPTHS:
                value = min(value, depth or 8)
            elif name.endswith(("token_id", "token_index")) and value >= VOCABULARY:
                value = 2 if name[:3] in ("pad", "bos", "eos", "dec") else VOCABULARY - 1
            elif name in _SIZES and value > 0:
                value = _SIZES[name]
        elif isinstance(value, list | tuple) and name.endswith(("token_id", "suppress_tokens")):
            value = None
        elif isinstance(value, list | tuple) and name == "conv_dim":
            value = [8] * len(value)
        elif isinstance(value, list | tuple) and len(value) == full > 2:
            value = value[: depth or 8]
        elif isinstance(value, dict) and name == "rope_parameters":
            value = copy.deepcopy(value)
            if "mrope_section" in value or config.model_type.startswith(_THREE_AXES):
                value["mrope_section"] = [2, 1, 1]
            elif config.model_type == "glm4v_moe_text":  # it rotates half of each head
                value["mrope_section"] = [1, 1, 0]
        small[name] = value
    if isinstance(kinds, list) and len(kinds) == full:  # one layer of each kind comes first
        small["layer_types"] = [*dict.fromkeys(kinds), *kinds][: min(full, depth or 8)]
    if len(stages := getattr(config, "out_indices", None) or ()) > 1:  # a neck needs them all
        if "depths" in values or "num_hidden_layers" not in values:
            small["out_indices"] = stages
        else:
            small |= {"num_hidden_layers": len(stages), "out_indices": [*range(1, len(stages) + 1)]}
    if "neck_hidden_sizes" in values:
        small["neck_hidden_sizes"] = [8] * len(values["neck_hidden_sizes"])
    return type(config)(**small | _SPECIAL.get(config.model_type, {}))


def blank(kind, config):
    with torch.device("meta"):
        return kind(_without_timm(config))


def build(kind, config):
    """In eval mode. Every parameter is disturbed, as some that scale attention start at zero."""
    if (size := blank(kind, config).num_parameters()) > MOST_PARAMETERS:
        raise NotBuilt(f"it does not shrink below {size:,} parameters")
    torch.manual_seed(0)
    model = kind(_without_timm(config)).float().eval()
    for parameter in model.parameters():
        if parameter.is_floating_point():
            parameter.data = parameter.data.nan_to_num(0, 0, 0).clamp(-2, 2)
            parameter.data += 0.15 * torch.randn(parameter.shape)
    for name, buffer in model.named_buffers():
        if name.endswith("embed_sum"):  # a codebook, which would make all tokens alike
            buffer.normal_()
    return model


def batches(model):
    """Inputs to try, the fullest first. Two examples, and the second text ends in padding."""
    config, takes = model.config, inspect.signature(model.forward).parameters
    generator = torch.Generator().manual_seed(1)

    def ids():
        return torch.randint(3, VOCABULARY - 1, (2, TOKENS), generator=generator)

    def noise(*shape):
        return torch.randn(2, *shape, generator=generator)

    text, others, decoder = {}, [], {}
    if "input_ids" in takes:
        real = torch.arange(TOKENS) < torch.tensor([[TOKENS], [TOKENS - 3]])
        text = {"input_ids": ids(), "attention_mask": real.long()}
    if "decoder_input_ids" in takes and config.is_encoder_decoder:
        decoder = {"decoder_input_ids": ids()}
    if "pixel_values" in takes:
        channels = getattr(getattr(config, "vision_config", config), "num_channels", 3)
        reduces = hasattr(config, "sr_ratios") or hasattr(config, "num_queries")
        sides = (128, 12) if reduces else (12, 32)  # SegFormer and DETR keep few of the pixels
        shapes = [(channels, side, side) for side in sides]
        shapes.append((getattr(config, "num_frames", 2), *shapes[0]))
        others += [{"pixel_values": noise(*shape)} for shape in shapes]
    if "pixel_values_videos" in takes and not text:
        others.append({"pixel_values_videos": noise(4, 3, 12, 12)})
    if "spatial_shapes" in takes:
        patches = {"pixel_values": noise(9, 48), "spatial_shapes": torch.full((2, 2), 3)}
        others.append(patches | {"pixel_attention_mask": torch.ones(2, 9, dtype=torch.long)})
    if "pixel_position_ids" in takes:  # 6 × 6 patches
        places = torch.cartesian_prod(torch.arange(6), torch.arange(6)).expand(2, -1, -1)
        others.append({"pixel_values": noise(36, 48), "pixel_position_ids": places})
    if "grid_thw" in takes:  # two images of 4 × 4 patches, in one sequence
        grids = {"grid_thw": torch.tensor([[1, 4, 4]] * 2)}
        shapes = ((16, 96), (16, 48), (16, 3, 4, 4))
        others += [grids | {next(iter(takes)): noise(*shape).flatten(0, 1)} for shape in shapes]
    if "input_features" in takes:
        shapes = ((8, 2 * TOKENS), (48, 8), (48, 80), (48, 160))
        for shape in shapes:
            others.append({"input_features": noise(*shape)})
            if "input_features_mask" in takes and not text:
                others[-1]["input_features_mask"] = torch.ones(2, max(shape), dtype=torch.long)
    if "input_values" in takes:
        others += [{"input_values": noise(*shape)} for shape in ((3000,), (1024, 8), (1, 8000))]
    if "bbox" in takes and text:
        text["bbox"] = torch.randint(0, 9, (2, TOKENS, 4), generator=generator).sort().values
    if "qformer_input_ids" in takes:
        text["qformer_input_ids"] = ids()
    if "num_query_tokens" in vars(config) and text:  # the image's tokens come first
        text["input_ids"][:, : config.num_query_tokens] = VOCABULARY - 1
    found = [text | other for other in others] + ([text, *others] if text else [])
    return [batch | decoder for batch in found]
