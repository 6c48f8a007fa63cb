#!/usr/bin/env python3
"""Prints tests/cases/llm_models.jsonl: the logits that transformers gives for a tiny model under each setting.

Needs `pip install torch transformers`. `examples/llm/src/tests/tiny.rs` makes the same weights and text.
Each case has the keys that it adds to `config.json`, and those that say the same in a GGUF file.
"""

import json
import zlib
from typing import Any

import torch
import transformers

BASE = {
    "model_type": "llama",
    "vocab_size": 50,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
    "tie_word_embeddings": True,
}
TEXT = [(7 * position * position + position) % 50 for position in range(40)]
WINDOW = {"use_sliding_window": True, "sliding_window": 5}
LINEAR = {"rope_scaling": {"type": "linear", "factor": 4.0}}
YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}
GGUF_YARN = {
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": 4.0,
    "rope.scaling.original_context_length": 512,
}

CASES: list[tuple[dict[str, Any], dict[str, Any]]] = [
    ({}, {}),
    (
        {},
        {
            "rope.scaling.type": "none",
            "rope.scaling.factor": 4.0,
            "expert_count": 0,
            "attention.causal": True,
        },
    ),
    ({"tie_word_embeddings": False}, {}),
    ({"attention_bias": True, "mlp_bias": True}, {}),
    (LINEAR, {"rope.scale_linear": 4.0}),
    (LINEAR, {"rope.scaling.factor": 4.0, "rope.scale_linear": 2.0}),
    ({"rope_scaling": YARN}, GGUF_YARN),
    ({"rope_scaling": YARN | {"beta_fast": 8.0}}, GGUF_YARN | {"rope.scaling.yarn_beta_fast": 8.0}),
    (
        {"rope_scaling": YARN | {"factor": 1.0, "attention_factor": 2.0}},
        {"rope.scaling.attn_factor": 2.0},
    ),
    ({"rope_scaling": YARN | {"factor": 1.0, "attention_factor": 2.0}}, {"attention.scale": 1.0}),
    ({"model_type": "mistral", "sliding_window": None}, {"attention.sliding_window": 0}),
    ({"model_type": "mistral", "sliding_window": 5}, {"attention.sliding_window": 5}),
    ({"model_type": "mistral", "sliding_window": 1}, {"attention.sliding_window": 1}),
    (
        {"model_type": "qwen2", "sliding_window": 5, "max_window_layers": 0},
        {"use_parallel_residual": True},
    ),
    (
        {"model_type": "qwen2", "max_window_layers": 1} | WINDOW,
        {"attention.sliding_window": 5, "attention.sliding_window_pattern": [False, True]},
    ),
    (
        {"model_type": "qwen3", "layer_types": ["sliding_attention", "full_attention"]} | WINDOW,
        {"attention.sliding_window": 5, "attention.sliding_window_pattern": 2},
    ),
]


def values(name: str, shape: torch.Size) -> torch.Tensor:
    """Signed bytes over 512, from a generator that the name seeds. A norm's weights are around 1."""
    state = zlib.adler32(name.encode()) & 0xFFFF
    numbers = []
    for _ in range(shape.numel()):
        state = (state * 1664525 + 1013904223) % 2**32
        numbers.append(((state >> 24) - 128) / 512 + ("norm" in name))
    return torch.tensor(numbers).reshape(shape)


def main() -> None:
    torch.set_grad_enabled(False)
    for config, gguf in CASES:
        settings = transformers.AutoConfig.for_model(**json.loads(json.dumps(BASE | config)))
        model = transformers.AutoModelForCausalLM.from_config(
            settings, attn_implementation="eager"
        ).eval()
        for name, parameter in model.named_parameters():
            parameter.copy_(values(name, parameter.shape))
        logits = [
            round(logit, 6) for logit in model(torch.tensor([TEXT])).logits[0, -1, :8].tolist()
        ]
        print(json.dumps({"config": config, "gguf": gguf, "logits": logits}))


if __name__ == "__main__":
    main()
