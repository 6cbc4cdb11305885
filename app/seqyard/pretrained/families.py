"""Each family's `config.json` as a model's settings, and the names that its checkpoints give the weights."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from seqyard.pretrained.hub import ModelFiles

Config = Mapping[str, Any]


class Family(NamedTuple):
    """Attributes:
    model: the built-in model that computes it.
    settings: that model's, from the config.
    names: for each of the model's layers, the checkpoint's. `{}` stands for a block's number. Layers
        joined by `+` are stacked into one, and of those joined by `|` the first that exists is taken.
    prefix: what stands before the names, in a checkpoint that has a head.
    first_position: from the config, how many rows of the position table are skipped.
    inputs_first: whether a matrix is stored as `[inputs, outputs]`.
    """

    model: str
    settings: Callable[[Config], dict[str, Any]]
    names: Mapping[str, str]
    prefix: str = ""
    first_position: Callable[[Config], int] = lambda _: 0
    inputs_first: bool = False


def _bert(config: Config, first_position: int = 0) -> dict[str, Any]:
    return {
        "layers": config["num_hidden_layers"],
        "units": config["hidden_size"],
        "heads": config["num_attention_heads"],
        "feed_forward": config["intermediate_size"],
        "activation": config.get("hidden_act", "gelu"),
        "epsilon": config.get("layer_norm_eps", 1e-12),
        "positions": config["max_position_embeddings"] - first_position,
        "segments": config.get("type_vocab_size", 2),
    }


def _after_padding(config: Config) -> int:
    """RoBERTa numbers its positions from one past the id of its padding."""
    return int(config.get("pad_token_id", 1)) + 1


def _distilbert(config: Config) -> dict[str, Any]:
    return {
        "layers": config["n_layers"],
        "units": config["dim"],
        "heads": config["n_heads"],
        "feed_forward": config["hidden_dim"],
        "activation": config.get("activation", "gelu"),
        "epsilon": 1e-12,
        "positions": config["max_position_embeddings"],
        "segments": 0,
    }


def _gpt2(config: Config) -> dict[str, Any]:
    return {
        "layers": config["n_layer"],
        "units": config["n_embd"],
        "heads": config["n_head"],
        "feed_forward": config.get("n_inner") or 4 * config["n_embd"],
        "activation": config.get("activation_function", "gelu_new"),
        "epsilon": config.get("layer_norm_epsilon", 1e-5),
        "positions": config["n_positions"],
    }


def _llama(config: Config) -> dict[str, Any]:
    heads, rope, is_qwen3 = config["num_attention_heads"], _rope(config), config["model_type"] == "qwen3"
    scaling = ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings")
    return {
        "layers": config["num_hidden_layers"],
        "units": config["hidden_size"],
        "heads": heads,
        "key_heads": config.get("num_key_value_heads") or heads,
        "head_units": config.get("head_dim") or (128 if is_qwen3 else config["hidden_size"] // heads),
        "feed_forward": config["intermediate_size"],
        "activation": config.get("hidden_act", "silu"),
        "epsilon": config.get("rms_norm_eps", 1e-6),
        "positions": config["max_position_embeddings"],
        "trained_positions": config["max_position_embeddings"],
        "tied": config.get("tie_word_embeddings", False),
        "qkv_biases": config["model_type"] == "qwen2",
        "qk_norms": is_qwen3,
        "theta": rope.get("rope_theta", config.get("rope_theta", 10_000.0)),
        "rope_scaling": {key: rope[key] for key in scaling} if rope["rope_type"] == "llama3" else None,
    }


def _rope(config: Config) -> dict[str, Any]:
    """Its options have had two names, and so has their type."""
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    return {"rope_type": rope.get("type", "default"), **rope}


def _t5(config: Config) -> dict[str, Any]:
    gate, _, activation = config.get("feed_forward_proj", "relu").rpartition("-")
    return {
        "layers": config["num_layers"],
        "decoder_layers": config.get("num_decoder_layers") or config["num_layers"],
        "units": config["d_model"],
        "heads": config["num_heads"],
        "head_units": config["d_kv"],
        "feed_forward": config["d_ff"],
        "activation": "gelu_new" if gate and activation == "gelu" else activation,
        "gated": bool(gate),
        "epsilon": config.get("layer_norm_epsilon", 1e-6),
        "buckets": config.get("relative_attention_num_buckets", 32),
        "max_distance": config.get("relative_attention_max_distance", 128),
        "tied": config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True)),
        "start_id": config.get("decoder_start_token_id") or 0,
    }


def _within(ours: str, theirs: str, names: Mapping[str, str]) -> dict[str, str]:
    """`names` under a prefix on each side."""
    return {
        f"{ours}.{name}": "|".join(
            "+".join(f"{theirs}.{part}" for part in choice.split("+")) for choice in wanted.split("|")
        )
        for name, wanted in names.items()
    }


_BERT_EMBEDDINGS = {
    "table": "embeddings.word_embeddings",
    "position_table": "embeddings.position_embeddings",
    "segment_table": "embeddings.token_type_embeddings",
    "norm": "embeddings.LayerNorm",
}
_BERT_BLOCK = {
    "attention.project": "attention.self.query+attention.self.key+attention.self.value",
    "attention.out": "attention.output.dense",
    "attention.norm": "attention.output.LayerNorm",
    "feed_forward.up": "intermediate.dense",
    "feed_forward.down": "output.dense",
    "feed_forward.norm": "output.LayerNorm",
}
_DISTILBERT_BLOCK = {
    "attention.project": "attention.q_lin+attention.k_lin+attention.v_lin",
    "attention.out": "attention.out_lin",
    "attention.norm": "sa_layer_norm",
    "feed_forward.up": "ffn.lin1",
    "feed_forward.down": "ffn.lin2",
    "feed_forward.norm": "output_layer_norm",
}
_GPT2_BLOCK = {
    "attention.norm": "ln_1",
    "attention.project": "attn.c_attn",
    "attention.out": "attn.c_proj",
    "feed_forward.norm": "ln_2",
    "feed_forward.up": "mlp.c_fc",
    "feed_forward.down": "mlp.c_proj",
}
_LLAMA_BLOCK = {
    "attention.norm": "input_layernorm",
    "attention.project": "self_attn.q_proj+self_attn.k_proj+self_attn.v_proj",
    "attention.query_norm": "self_attn.q_norm",
    "attention.key_norm": "self_attn.k_norm",
    "attention.out": "self_attn.o_proj",
    "feed_forward.norm": "post_attention_layernorm",
    "feed_forward.up": "mlp.gate_proj+mlp.up_proj",
    "feed_forward.down": "mlp.down_proj",
}
_T5_OWN = {
    "norm": "layer_norm",
    "project": "SelfAttention.q+SelfAttention.k+SelfAttention.v",
    "out": "SelfAttention.o",
}
_T5_CROSS = {
    "norm": "layer_norm",
    "query": "EncDecAttention.q",
    "project": "EncDecAttention.k+EncDecAttention.v",
    "out": "EncDecAttention.o",
}
_T5_FEED_FORWARD = {
    "norm": "layer_norm",
    "up": "DenseReluDense.wi|DenseReluDense.wi_0+DenseReluDense.wi_1",
    "down": "DenseReluDense.wo",
}
_T5 = {
    "table": "shared|encoder.embed_tokens",
    "output_table": "lm_head|shared",
    "encoder_bias": "encoder.block.0.layer.0.SelfAttention.relative_attention_bias",
    "decoder_bias": "decoder.block.0.layer.0.SelfAttention.relative_attention_bias",
    "encoder_norm": "encoder.final_layer_norm",
    "decoder_norm": "decoder.final_layer_norm",
    **_within("encoder.{}.attention", "encoder.block.{}.layer.0", _T5_OWN),
    **_within("encoder.{}.feed_forward", "encoder.block.{}.layer.1", _T5_FEED_FORWARD),
    **_within("decoder.{}.attention", "decoder.block.{}.layer.0", _T5_OWN),
    **_within("decoder.{}.cross", "decoder.block.{}.layer.1", _T5_CROSS),
    **_within("decoder.{}.feed_forward", "decoder.block.{}.layer.2", _T5_FEED_FORWARD),
}
_BERT = _BERT_EMBEDDINGS | _within("blocks.{}", "encoder.layer.{}", _BERT_BLOCK)
_DISTILBERT = _BERT_EMBEDDINGS | _within("blocks.{}", "transformer.layer.{}", _DISTILBERT_BLOCK)
_GPT2 = {"table": "wte", "position_table": "wpe", "norm": "ln_f", **_within("blocks.{}", "h.{}", _GPT2_BLOCK)}
_LLAMA_ENDS = {"table": "embed_tokens", "output_table": "lm_head", "norm": "norm"}
_LLAMA = Family("llama", _llama, _LLAMA_ENDS | _within("blocks.{}", "layers.{}", _LLAMA_BLOCK), "model.")
_ROBERTA = Family(
    "bert", lambda config: _bert(config, _after_padding(config)), _BERT, "roberta.", _after_padding
)

# By the config's `model_type`
FAMILIES = {
    "bert": Family("bert", _bert, _BERT, "bert."),
    "distilbert": Family("bert", _distilbert, _DISTILBERT, "distilbert."),
    "gpt2": Family("gpt2", _gpt2, _GPT2, "transformer.", inputs_first=True),
    "llama": _LLAMA,
    "qwen2": _LLAMA,
    "qwen3": _LLAMA,
    "roberta": _ROBERTA,
    "t5": Family("t5", _t5, _T5),
    "xlm-roberta": _ROBERTA,
}
# Options that would change what is computed, with the values that are supported
_SUPPORTED: dict[str, tuple[Any, ...]] = {
    "position_embedding_type": ("absolute",),
    "add_cross_attention": (False,),
    "is_decoder": (False,),
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "quantization_config": (),
    "per_layer_config": (),
    "hidden_act": ("gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu"),
}
_SUPPORTED_BY_MODEL: dict[str, dict[str, tuple[Any, ...]]] = {
    "gpt2": {"tie_word_embeddings": (True,)},
    "llama": {
        "attention_bias": (False,),
        "mlp_bias": (False,),
        "is_causal": (True,),
        "is_decoder": (False, True),
        "layer_types": ("full_attention",),
        "use_sliding_window": (False,),
        "rope_type": ("default", "llama3"),
        "rope_interleaved": (False,),
        "partial_rotary_factor": (1,),
    },
}


def family_of(files: ModelFiles) -> Family:
    config = files.config()
    if (name := str(config.get("model_type"))) not in FAMILIES:
        raise files.error(f"its architecture is {name}, and these are supported: {', '.join(FAMILIES)}.")
    options = config | _rope(config)
    for key, supported in (_SUPPORTED | _SUPPORTED_BY_MODEL.get(FAMILIES[name].model, {})).items():
        for value in options[key] if isinstance(options.get(key), list) else [options.get(key)]:
            if value not in (*supported, None):
                raise files.error(f"{name} with {key}={value!r} is not supported.")
    return FAMILIES[name]


def model_settings(files: ModelFiles) -> dict[str, Any]:
    """The `model` section that the checkpoint's weights fit."""
    family = family_of(files)
    try:
        return {"name": family.model, **family.settings(files.config())}
    except KeyError as error:
        raise files.error(f"its config.json does not give {error}.") from None
