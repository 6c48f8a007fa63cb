"""The peers of `language_model.py`: it writes GGUF files, times llama.cpp, and times plain reading."""

import argparse
import json
import timeit
from functools import partial
from pathlib import Path

import gguf
import llama_cpp
import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors import safe_open

PREFILL = 256
DECODE = 64
ROUNDS = 2
# From each GGUF key to its name in config.json.
SIZES = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "vocab_size": "vocab_size",
}


def model_folder(model: str, scratch: Path) -> Path:
    """A model from the hub, or for `random:WIDTH` four layers of random weights in `scratch`."""
    if not model.startswith("random:"):
        return Path(snapshot_download(model, allow_patterns=["config.json", "model*.safetensors"]))
    width = int(model.removeprefix("random:"))
    config = transformers.LlamaConfig(
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=4,
        num_attention_heads=width // 128,
        num_key_value_heads=width // 512,
        vocab_size=8192,
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(scratch)
    settings = config.to_dict() | {"rope_theta": 10_000.0}
    (scratch / "config.json").write_text(json.dumps(settings))
    return scratch


def write_bf16(model: str, path: Path) -> None:
    folder = model_folder(model, path.parent)
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    for key, name in SIZES.items():
        writer.add_uint32(f"llama.{key}", config[name])
    writer.add_float32("llama.attention.layer_norm_rms_epsilon", config["rms_norm_eps"])
    writer.add_float32("llama.rope.freq_base", config["rope_theta"])
    writer.add_string("tokenizer.ggml.model", "none")

    # GGUF pairs neighbouring channels for RoPE: a head of 6 takes its rows as 0, 3, 1, 4, 2, 5.
    head = config["hidden_size"] // config["num_attention_heads"]
    paired = torch.arange(head).view(2, -1).T.flatten()
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for shard in sorted(folder.glob("model*.safetensors")):
        with safe_open(shard, "pt") as tensors:
            for key in list(tensors.keys()):
                stem = names[key.removesuffix(".weight")]
                tensor = tensors.get_tensor(key)
                if stem.endswith(("attn_q", "attn_k")):
                    tensor = tensor.unflatten(0, (-1, head))[:, paired].flatten(0, 1)
                is_matrix = tensor.dim() == 2
                data = tensor.bfloat16().view(torch.uint8) if is_matrix else tensor.float()
                kind = gguf.GGMLQuantizationType["BF16" if is_matrix else "F32"]
                writer.add_tensor(f"{stem}.weight", data.numpy(), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write(model: str, path: Path) -> None:
    """The file's stem is its format. All others are made from `bf16.gguf` beside it."""
    unfinished = path.with_suffix(".part")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.stem == "bf16":
        write_bf16(model, unfinished)
    else:
        settings = llama_cpp.llama_model_quantize_default_params()
        settings.ftype = vars(llama_cpp)[f"LLAMA_FTYPE_MOSTLY_{path.stem.upper()}"]
        source = bytes(path.with_stem("bf16"))
        if llama_cpp.llama_model_quantize(source, bytes(unfinished), settings) != 0:
            raise OSError(f"llama.cpp could not make {path}")
    unfinished.rename(path)


def time_llama(path: Path, threads: int) -> dict[str, float]:
    """Through the C interface, so that no logits are copied to Python."""
    settings = llama_cpp.llama_context_default_params()
    settings.n_ctx, settings.n_threads, settings.n_threads_batch = 512, threads, threads
    defaults = llama_cpp.llama_model_default_params()
    context = llama_cpp.llama_init_from_model(
        llama_cpp.llama_model_load_from_file(bytes(path), defaults), settings
    )
    ids = (llama_cpp.llama_token * PREFILL)(*range(100, 100 + PREFILL))

    def feed(count: int) -> None:
        if llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(ids, count)) != 0:
            raise OSError(f"llama.cpp could not run {path}")
        llama_cpp.llama_synchronize(context)

    prompts = []
    steps = []
    for _ in range(ROUNDS):
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), True)
        prompts.append(timeit.timeit(partial(feed, PREFILL), number=1))
        steps.append(timeit.timeit(partial(feed, 1), number=DECODE))
    return {
        "prefill_tokens_per_s": PREFILL / min(prompts),
        "decode_tokens_per_s": DECODE / min(steps),
    }


def time_reading(size: int, threads: int) -> dict[str, float]:
    torch.set_num_threads(threads)
    numbers = torch.rand(size // 4)
    return {"min_us": 1e6 * min(timeit.repeat(numbers.sum, number=1, repeat=20))}


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def ignore(_level: int, _text: bytes, _data: object) -> None:
    """llama.cpp would print hundreds of lines."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["write", "time", "read"])
    parser.add_argument("what", help="a file, or the bytes to read")
    parser.add_argument("--model")
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    llama_cpp.llama_log_set(ignore, None)
    llama_cpp.llama_backend_init()
    if args.job == "read":
        print(json.dumps(time_reading(int(args.what), args.threads)))
    elif args.job == "time":
        print(json.dumps(time_llama(Path(args.what), args.threads)))
    elif not Path(args.what).exists():
        write(args.model, Path(args.what))


if __name__ == "__main__":
    main()
