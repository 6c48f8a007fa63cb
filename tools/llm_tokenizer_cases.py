#!/usr/bin/env python3
"""Prints tests/cases/llm_tokenizers.jsonl: tiny GGUF tokenizers, and the ids that llama.cpp gives a text.

Needs `pip install gguf tokenizers`, and llama.cpp's `llama-tokenize` on the path. Each line has the
`tokenizer.ggml` keys of one vocabulary, and the ids under each of some further keys.
"""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import gguf
import tokenizers

TEXT = (
    "Hello world, I'LL say it's camelCase: 1234567 + 89=x/\ny!!\r\n\n"
    "     Grüße 你好世界 한글 🦙<|turn|>\tone<tool> (two)  $3.50 <s>aaaaa  "
)
SPECIAL = {"<unk>": 2, "<s>": 3, "</s>": 3, "<|turn|>": 3, "<tool>": 4}
FAMILIES = """default gpt-2 phi-2 mpt olmo mellum trillion smollm starcoder refact command-r codeshell exaone
minerva-7b llama-bpe llama3 llama-v3 falcon3 dbrx smaug-bpe qwen2 deepseek-r1-qwen stablelm2 megrez tekken
deepseek-coder"""


def with_special(tokens: list[str]) -> dict[str, Any]:
    return {"tokens": [*SPECIAL, *tokens], "token_type": [*SPECIAL.values()] + [1] * len(tokens)}


def byte_pairs() -> dict[str, Any]:
    """Its merges cross the borders of words, so that a cut in another place gives other ids."""
    trained = tokenizers.Tokenizer(tokenizers.models.BPE())
    trained.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(
        add_prefix_space=False, use_regex=False
    )
    windows = [TEXT[start : start + length] for length in (2, 3) for start in range(len(TEXT))]
    trained.train_from_iterator(
        windows, tokenizers.trainers.BpeTrainer(vocab_size=260, show_progress=False)
    )
    model = json.loads(trained.to_str())["model"]
    # No merges lead to the last token.
    tokens = [token for token in model["vocab"] if token not in SPECIAL] + ["Hello"]
    merges = [" ".join(pair) for pair in model["merges"] if "".join(pair) in tokens]
    return {"model": "gpt2", "merges": merges, "bos_token_id": 1, "eos_token_id": 2} | with_special(
        tokens
    )


def sentencepiece() -> dict[str, Any]:
    """Many of its scores are equal, and only bytes spell what is not ASCII."""
    marked = "▁" + TEXT.replace(" ", "▁")
    pieces = {
        marked[start : start + length] for length in (1, 2, 3) for start in range(len(marked))
    }
    ordinary = sorted(
        piece for piece in pieces - {*SPECIAL} if all(" " < c < "~" or c == "▁" for c in piece)
    )
    rest = [f"<0x{byte:02X}>" for byte in sorted({*TEXT.encode()}) if not 32 <= byte < 127]
    keys = with_special(ordinary + rest)
    keys["token_type"][-len(rest) :] = [6] * len(rest)
    return {
        "model": "llama",
        "scores": [-float(id * 7 % 3) for id in range(len(keys["tokens"]))],
    } | keys


def ids(keys: dict[str, Any]) -> list[int]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "vocabulary.gguf"
        file = gguf.GGUFWriter(path, "llama")
        for name, value in keys.items():
            kind = (
                gguf.GGUFValueType.UINT32
                if name.endswith("_id")
                else gguf.GGUFValueType.get_type(value)
            )
            file.add_key_value(f"tokenizer.ggml.{name}", value, kind)
        file.write_header_to_file()
        file.write_kv_data_to_file()
        file.close()
        command = [
            "llama-tokenize",
            "--model",
            str(path),
            "--stdin",
            "--ids",
            "--no-escape",
            "--log-disable",
        ]
        return list(
            json.loads(
                subprocess.run(command, input=TEXT.encode(), capture_output=True, check=True).stdout
            )
        )


def main() -> None:
    for_pairs: list[dict[str, Any]] = [{"pre": name} for name in FAMILIES.split()]
    for_pairs += [
        {},
        {"pre": "smollm", "add_bos_token": True},
        {"pre": "llama-bpe", "add_bos_token": False},
    ]
    for_pieces: list[dict[str, Any]] = [{}, {"add_bos_token": False}, {"add_space_prefix": False}]
    for keys, variants in [(byte_pairs(), for_pairs), (sentencepiece(), for_pieces)]:
        # Variants with the same ids share an entry.
        by_ids: dict[tuple[int, ...], list[dict[str, Any]]] = {}
        for variant in variants:
            by_ids.setdefault(tuple(ids(keys | variant)), []).append(variant)
        answers = [{"variants": alike, "ids": found} for found, alike in by_ids.items()]
        print(
            json.dumps(
                {"text": TEXT, "keys": keys, "answers": answers},
                ensure_ascii=False,
                separators=(",", ":"),
            )
        )


if __name__ == "__main__":
    main()
