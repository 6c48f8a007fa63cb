"""Writes `tests/cases/onnx`. It needs torch, transformers and onnx."""

import json
from pathlib import Path
from typing import Any

import onnx
import torch
import transformers
from torch import nn

FOLDER = Path(__file__).resolve().parent.parent / "tests" / "cases" / "onnx"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
QUERY = "How do I keep bread from going stale?"
LINES = [
    "The train to Lyon leaves from platform nine.",
    "Wrap the loaf in a cloth and store it cut side down.",
    "Sourdough needs a long, cool rise.",
    "A compiler turns source code into machine code.",
    "Slices freeze well, and can go straight into the toaster.",
]


def write_model(name: str, model: Any, example: Any) -> None:
    """The model gains the outputs `example`, which is an input, and `expected`, which is its result."""
    path = FOLDER / f"{name}.onnx"
    names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(model.eval(), (example,), path, dynamo=False, opset_version=17, **names)
    saved = onnx.load(path)
    for key, tensor in {"example": example, "expected": model(example)}.items():
        stored = onnx.numpy_helper.from_array(tensor.detach().numpy(), key)
        saved.graph.initializer.append(stored)
        saved.graph.output.append(
            onnx.helper.make_tensor_value_info(key, stored.data_type, stored.dims)
        )
    onnx.save(saved, path)


def write_similarities() -> None:
    tokens = transformers.AutoTokenizer.from_pretrained(ENCODER)(
        [QUERY, *LINES], padding=True, return_tensors="pt"
    )
    states = transformers.AutoModel.from_pretrained(ENCODER)(**tokens).last_hidden_state
    directions = nn.functional.normalize((states * tokens["attention_mask"][..., None]).sum(1))
    case = {
        "query": QUERY,
        "lines": LINES,
        "similarities": (directions[1:] @ directions[0]).tolist(),
    }
    (FOLDER / "embeddings.json").write_text(json.dumps(case, indent=2) + "\n")


def main() -> None:
    torch.manual_seed(0)
    # With gradients on, the layer is exported op by op.
    layer = nn.TransformerEncoderLayer(32, 2, 64, activation="gelu", batch_first=True)
    encoder = nn.Sequential(nn.Embedding(50, 32), layer)
    write_model("encoder", encoder, torch.randint(50, (3, 14)))
    images = nn.Sequential(
        nn.Conv2d(3, 16, 3, stride=2, padding=1),
        nn.Hardswish(),
        nn.Conv2d(16, 16, 3, padding=1, groups=16),
        nn.MaxPool2d(2),
        nn.ConvTranspose2d(16, 8, 3, stride=2),
        nn.InstanceNorm2d(8),
    )
    write_model("images", images, torch.randn(3, 3, 12, 16))
    with torch.no_grad():
        write_similarities()


if __name__ == "__main__":
    main()
