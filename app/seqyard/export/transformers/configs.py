"""Each architecture's settings as a `config.json`. `pretrained/families.py` reads them back."""

from collections.abc import Callable
from typing import Any


def _bert(settings: Any) -> dict[str, Any]:
    """DistilBERT, RoBERTa and XLM-R too, whose weights are a BERT's once they are loaded."""
    return {
        "model_type": "bert",
        "num_hidden_layers": settings.layers,
        "hidden_size": settings.units,
        "num_attention_heads": settings.heads,
        "intermediate_size": settings.feed_forward,
        "hidden_act": settings.activation,
        "layer_norm_eps": settings.epsilon,
        "max_position_embeddings": settings.positions,
        "type_vocab_size": settings.segments or 1,
    }


def _gpt2(settings: Any) -> dict[str, Any]:
    return {
        "model_type": "gpt2",
        "n_layer": settings.layers,
        "n_embd": settings.units,
        "n_head": settings.heads,
        "n_inner": settings.feed_forward,
        "activation_function": settings.activation,
        "layer_norm_epsilon": settings.epsilon,
        "n_positions": settings.positions,
        "n_ctx": settings.positions,  # llama.cpp reads this one.
    }


def _llama(settings: Any) -> dict[str, Any]:
    """The rotary options have their older names, which every version reads."""
    scaling = settings.rope_scaling
    return {
        "model_type": "qwen3" if settings.qk_norms else "qwen2" if settings.qkv_biases else "llama",
        "num_hidden_layers": settings.layers,
        "hidden_size": settings.units,
        "num_attention_heads": settings.heads,
        "num_key_value_heads": settings.key_heads,
        "head_dim": settings.head_units,
        "intermediate_size": settings.feed_forward,
        "hidden_act": settings.activation,
        "rms_norm_eps": settings.epsilon,
        "max_position_embeddings": settings.trained_positions or settings.positions,
        "tie_word_embeddings": settings.tied,
        "rope_theta": settings.theta,
        "rope_scaling": scaling and {"rope_type": "llama3", **scaling.model_dump()},
    }


def _t5(settings: Any) -> dict[str, Any]:
    gated = "gated-gelu" if settings.activation == "gelu_new" else f"gated-{settings.activation}"
    return {
        "model_type": "t5",
        "is_encoder_decoder": True,
        "num_layers": settings.layers,
        "num_decoder_layers": settings.decoder_layers,
        "d_model": settings.units,
        "num_heads": settings.heads,
        "d_kv": settings.head_units,
        "d_ff": settings.feed_forward,
        "feed_forward_proj": gated if settings.gated else settings.activation,
        "layer_norm_epsilon": settings.epsilon,
        "relative_attention_num_buckets": settings.buckets,
        "relative_attention_max_distance": settings.max_distance,
        "tie_word_embeddings": settings.tied,
        "decoder_start_token_id": settings.start_id,
    }


# By the model's name
CONFIGS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "bert": _bert,
    "gpt2": _gpt2,
    "llama": _llama,
    "t5": _t5,
}
