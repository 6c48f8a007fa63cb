#!/usr/bin/env python3
"""Prints tests/cases/blocks.jsonl: random blocks, and what the `gguf` package makes of them.

Needs `pip install gguf`. Bytes are in hex, and the values are little-endian f32.
"""

import json

import gguf
import numpy as np

FORMATS = ("q8_0", "q4_0", "q5_0", "q4_k", "q5_k", "q6_k", "q4_1", "q5_1")


def main() -> None:
    rng = np.random.default_rng(0)
    for name in FORMATS:
        kind = gguf.GGMLQuantizationType[name.upper()]
        elements, size = gguf.GGML_QUANT_SIZES[kind]
        # Bit 6 of a high byte is the top of an f16's exponent. Without it every scale is finite.
        blocks = rng.integers(0, 256, (3 if elements == 32 else 1, size), dtype=np.uint8)
        blocks[:, [-1] if name == "q6_k" else [1, 3]] &= 0xBF
        values = gguf.dequantize(blocks, kind).astype("<f4")
        hexed = {"blocks": blocks.tobytes().hex(), "values": values.tobytes().hex()}
        print(json.dumps({"format": name} | hexed))


if __name__ == "__main__":
    main()
