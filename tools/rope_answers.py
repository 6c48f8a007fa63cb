"""Asks transformers how small configs rotate, and writes tests/cases/rope_answers.jsonl.

Each answer comes from the model's own rotary code, run on one-hot queries and keys.
Run it with torch and transformers installed: python tools/rope_answers.py
"""

import copy
import importlib
import json
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from transformers import AutoConfig

Json = dict[str, Any]

FIXTURE = Path(__file__).parent.parent / "tests/cases/rope_answers.jsonl"
SMALL = {"hidden_size": 96, "num_attention_heads": 4, "num_key_value_heads": 4}
WIDE = {**SMALL, "hidden_size": 512}
FULL, SLIDING = "full_attention", "sliding_attention"
ORIGINAL = "original_max_position_embeddings"
PARTIAL = "partial_rotary_factor"

UNIFORM = """llama mistral ministral3 mixtral qwen2 qwen2_moe qwen3 qwen3_moe qwen3_next
    gemma gemma2 phi phi3 phimoe gpt_neox glm glm4 glm4_moe glm4_moe_lite cohere deepseek_v2
    deepseek_v3 gpt_oss olmo olmo2 olmoe granite granitemoe stablelm starcoder2 smollm3 falcon
    persimmon nemotron llama4_text helium ernie4_5"""
LAYERED = "gemma3_text gemma3n_text gemma4_text olmo3"
MULTIMODAL = "qwen2_vl qwen2_5_vl qwen3_vl qwen3_vl_moe qwen3_5 qwen3_5_moe glm4v_moe"


def case(model_type: str, sizes: Json = SMALL, **keys: Any) -> Json:
    """`length` and `layer_type` go beside the config, and the other keys into it."""
    choices: Json = {key: keys.pop(key) for key in ("length", "layer_type") if key in keys}
    return {"config": {"model_type": model_type, **sizes, **keys}, **choices}


def model_cases() -> Iterator[Json]:
    """Each model type's defaults, and whether it heeds a partial factor."""
    for name in UNIFORM.split():
        yield case(name)
        # This model's tables would shrink, and no longer fit its attention.
        fraction = 1 if name == "glm4_moe_lite" else 0.75
        yield case(name, rope_theta=321, partial_rotary_factor=fraction)
    for name in LAYERED.split():
        for layer_type in (FULL, SLIDING):
            yield case(name, layer_type=layer_type)
    for name in MULTIMODAL.split():
        yield case(name, {}, text_config=WIDE)
    for name in ("gptj", "codegen"):
        yield case(name, {"n_embd": 512, "n_head": 4})
        yield case(name, {"n_embd": 96, "n_head": 4}, rotary_dim=8, rope_theta=5)
    for name in ("llama", "mistral", "qwen2"):
        scaling = {"type": "dynamic", "factor": 2}
        text = {"model_type": name, "rope_scaling": scaling}
        yield case("llava", {}, text_config=text, length=200_000)
    yield case("ministral", head_dim=8)
    yield case("cohere2", layer_type=SLIDING, head_dim=8)
    yield case("llama4", {}, text_config=SMALL)


def scaling_cases() -> Iterator[Json]:
    """Every option of every scaling."""
    sizes = {**SMALL, "max_position_embeddings": 8192}
    yarn = {"type": "yarn", "factor": 4, ORIGINAL: 1024}
    lists = {
        "short_factor": [1 + pair / 8 for pair in range(12)],
        "long_factor": [2 + pair for pair in range(12)],
    }
    llama3 = {
        "rope_type": "llama3",
        "factor": 8,
        "low_freq_factor": 1,
        "high_freq_factor": 4,
    }
    scalings: list[Json] = [
        {"rope_type": "default"},
        {"rope_type": "linear", "type": "dynamic", "factor": 2.5},
        yarn,
        {"type": "yarn", "factor": 4},
        {**yarn, "factor": None},
        {**yarn, "truncate": False},
        {**yarn, "beta_fast": 8, "beta_slow": 2},
        {**yarn, "beta_fast": 4, "beta_slow": 4, "truncate": False},
        {**yarn, "beta_fast": 0, "beta_slow": None, "attention_factor": None},
        {**yarn, "attention_factor": 0.8, "mscale": 2, "mscale_all_dim": 1},
        {**yarn, "mscale": 0.707, "mscale_all_dim": 1.3},
        {**yarn, "mscale": 0.707},
        {**yarn, "mscale": 0.707, "mscale_all_dim": 0},
        llama3,
        {**llama3, ORIGINAL: 512},
        {"rope_type": "proportional"},
        {"rope_type": "proportional", PARTIAL: 0.3, "factor": 2},
    ]
    for scaling in scalings:
        yield case("llama", sizes, rope_scaling=scaling)
    yield case("llama", sizes, rope_scaling=yarn, **{ORIGINAL: 256})
    yield case("phi", sizes, rope_scaling=yarn)
    for length in (100, 1024, 1025, 20_000):
        yield case("llama", sizes, rope_scaling={"type": "dynamic", "factor": 3}, length=length)
        longrope = {"type": "longrope", ORIGINAL: 1024, **lists}
        yield case("llama", sizes, rope_scaling=longrope, length=length)
        yield case("phi3", sizes, rope_scaling=longrope, length=length)
    for extra in ({"factor": 16}, {"factor": 1}, {"attention_factor": 1.5}):
        yield case("llama", sizes, rope_scaling={**longrope, **extra})
    for name in ("su", "yarn"):
        yield case("phi3", sizes, rope_scaling={"type": name, **lists}, **{ORIGINAL: 2048})
    for length in (100, 5000):
        scaling = {**longrope, "short_mscale": 1.1, "long_mscale": 1.3}
        yield case("phimoe", sizes, rope_scaling=scaling, length=length)


def spelling_cases() -> Iterator[Json]:
    """Where a setting may stand, and which place wins."""
    linear = {"rope_type": "linear", "factor": 2}
    own = {"rope_type": "default", "rope_theta": 50, PARTIAL: 0.25}
    yield case("llama", rope_scaling=None, head_dim=None)
    yield case("llama", head_dim=8, rope_scaling={})
    yield case("phi", rope_parameters=own, rope_theta=7, partial_rotary_factor=0.5)
    yield case("phi", rope_parameters=own, rope_scaling=linear, rope_theta=7)
    yield case("gpt_neox", rotary_pct=0.5, rotary_emb_base=99)
    yield case("gpt_neox", rotary_pct=0.5, rotary_emb_base=99, rope_parameters=own)
    yield case("gpt_oss", rope_scaling=linear)
    yield case("gpt_oss", rope_scaling=None)
    yield case("ministral3", rope_scaling=linear)
    for name in ("deepseek_v2", "deepseek_v3", "glm4_moe_lite"):
        yield case(name, qk_rope_head_dim=8, qk_nope_head_dim=16, rope_interleave=False)
    for layer_type in (FULL, SLIDING):
        old: Json = {"rope_scaling": linear, "rope_theta": 777, "head_dim": 16}
        new = {FULL: {**linear, "rope_theta": 60}, SLIDING: {"rope_type": "default"}}
        for name in ("gemma3_text", "olmo3"):
            yield case(name, layer_type=layer_type, rope_local_base_freq=55, **old)
            yield case(name, layer_type=layer_type, rope_parameters=new, head_dim=16)
        yield case("gemma3", {}, text_config={"rope_scaling": linear}, layer_type=layer_type)
        yield case("gemma4_text", head_dim=8, global_head_dim=16, layer_type=layer_type)
        layers: Json = {
            "layer_types": [SLIDING, FULL],
            "per_layer_config": {"1": {"head_dim": 32}},
        }
        yield case(
            "gemma4_text",
            head_dim=8,
            num_hidden_layers=2,
            layer_type=layer_type,
            **layers,
        )
    sections = {"rope_type": "default", "mrope_section": [6, 3, 3]}
    for name in ("qwen2_vl", "qwen2_5_vl"):
        yield case(name, rope_scaling={"type": "mrope", "mrope_section": [2, 4, 6]})
    text = {
        **SMALL,
        "head_dim": 24,
        "rope_scaling": {**sections, "mrope_interleaved": True},
    }
    yield case("qwen3_vl", {}, text_config=text)
    yield case("glm4v", {}, text_config={**SMALL, "rope_scaling": sections})
    yield case("glm4v", {}, text_config={**WIDE, PARTIAL: 0.5})


def text_class(module: ModuleType, suffix: str) -> Any:
    """The language model's class with this ending."""
    names = [name for name in vars(module) if name.endswith(suffix)]
    names = [name for name in names if "Vision" not in name and "Audio" not in name]
    return getattr(module, min(names, key=lambda name: ("Text" not in name, len(name))))


def rotation(module: ModuleType, config: Any, asked: Json, at: list[int]) -> torch.Tensor:
    """Dot products of one-hot keys at position 0 with one-hot queries at `at`, by stream."""
    if hasattr(module, "create_sinusoidal_positions"):
        sin, cos = module.create_sinusoidal_positions(2, config.rotary_dim)[None, 1:].chunk(2, -1)
        eye = torch.eye(config.rotary_dim)[None, None]
        return torch.as_tensor(module.apply_rotary_pos_emb(eye, sin, cos))[0, 0].T
    rotary = text_class(module, "RotaryEmbedding")(config)
    positions = torch.tensor([[[0, position, asked.get("length", 2) - 1]] for position in at])
    layer = [asked["layer_type"]] if isinstance(rotary.rope_type, dict) else []
    tables = rotary(torch.zeros(1), positions if len(at) > 1 else positions[0], *layer)
    halved = torch.is_tensor(tables) or config.model_type == "gpt_oss"
    dim = tables[0].shape[-1] * (2 if halved else 1)
    eye = torch.eye(dim)[None, :, None].repeat(1, 1, 3, 1)
    if config.model_type == "llama4_text":
        eye = eye.transpose(1, 2)
        turned = module.apply_rotary_emb(eye, eye, tables)[0].transpose(1, 2)
    elif torch.is_tensor(tables):
        turned = module.apply_rotary_emb(eye, eye, tables)[0]
    elif config.model_type in ("gemma3n_text", "gemma4_text"):
        turned = module.apply_rotary_pos_emb(eye, *tables)
    elif hasattr(module, "apply_rotary_pos_emb_interleave") and config.rope_interleave:
        turned = module.apply_rotary_pos_emb_interleave(eye, eye, *tables)[0]
    else:
        turned = module.apply_rotary_pos_emb(eye, eye, *tables)[0]
    return torch.as_tensor(turned[0, :, 0] @ turned[0, :, 1].T)


def answer(asked: Json) -> Json:
    """What the model does with this config."""
    config = AutoConfig.for_model(**copy.deepcopy(asked["config"])).get_text_config()
    module = importlib.import_module(type(config).__module__.replace("configuration_", "modeling_"))
    layer = config.layer_types.index(asked["layer_type"]) if "layer_type" in asked else 0
    with torch.device("meta"):
        attention = text_class(module, "Attention")(config, layer_idx=layer)
    widths = [getattr(attention, key, None) for key in ("qk_head_dim", "head_dim", "head_size")]

    multimodal = "mrope_section" in Path(str(module.__file__)).read_text()
    matrix = rotation(module, config, asked, [1, 1, 1] if multimodal else [1]).double()
    dim = len(matrix)
    partner = int(matrix[1:, 0].abs().argmax()) + 1
    pairing = {dim // 2: "half", 1: "interleaved"}[partner]
    first = torch.arange(dim // 2) * (2 if partner == 1 else 1)
    cos, sin = matrix[first, first], matrix[first + partner, first]
    # Position 0 scales the keys as well, so the products carry the factor twice.
    expected = {
        "pairing": pairing,
        "dim": dim,
        "head_dim": next(width for width in widths if width),
        "start": getattr(attention, "qk_nope_head_dim", 0),
        "attention_factor": round(float(cos[0].hypot(sin[0]).sqrt()), 6),
        "inv_freq": [float(f"{angle:.6g}") for angle in sin.atan2(cos).tolist()],
    }
    if multimodal:
        moved = [
            rotation(module, config, asked, at) for at in torch.eye(3, dtype=torch.int).tolist()
        ]
        sines = torch.stack([each[first + partner, first] for each in moved])
        expected["streams"] = sines.argmax(0).tolist()
    return expected


def main() -> None:
    """Rewrites the fixture."""
    lines = []
    for asked in (*model_cases(), *scaling_cases(), *spelling_cases()):
        lines.append(json.dumps({**asked, "expected": answer(asked)}, separators=(",", ":")))
    FIXTURE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
