#!/usr/bin/env python3
"""Times whole f32 models against ONNX Runtime and OpenVINO, and prints one JSON object a line.

    pip install . torch torchvision transformers onnx onnxruntime openvino
    bench/model_peers.py FOLDER [--threads 1] [--ours onnx|torch|frozen] [NAME@SHAPE ...]

A name is one on the Hugging Face hub, or one of torchvision, whose models get random weights.
It is exported to FOLDER, once. Stridefuse runs that file, or else the model through
`torch.compile`, which is `frozen` with freezing.
A ratio is the peer's time over ours, and `error` is relative to eager PyTorch's largest output.
It needs Linux.
"""

import argparse
import json
import sys
import time
import warnings
from pathlib import Path
from typing import Any

from driver.onnx_runtime import open_session
from driver.race import Call, race, start

MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2@1x16",
    "sentence-transformers/all-MiniLM-L6-v2@8x128",
    "distilbert/distilbert-base-uncased@1x128",
    "facebook/dinov2-small@1x3x224x224",
    "openai/whisper-tiny@1x80x3000",
    "resnet18@1x3x224x224",
    "resnet50@1x3x224x224",
    "mobilenet_v3_large@1x3x224x224",
]

# PyTorch and NumPy are imported only after `start`, which sets how many threads they take.
Module = Any
Inputs = dict[str, Any]


def make_inputs(shape: list[int]) -> Inputs:
    """Token ids and their mask for a shape of rank 2, and otherwise random floats."""
    import torch

    if len(shape) != 2:
        return {"x": torch.randn(shape)}
    mask = torch.ones(shape, dtype=torch.long)
    # The second sequence, if there is one, ends in padding.
    mask[1:2, shape[1] * 3 // 4 :] = 0
    return {"ids": torch.randint(1000, 30000, shape), "mask": mask}


def hub_model(name: str) -> Module:
    import torch
    import transformers

    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
    return model.get_encoder() if model.config.is_encoder_decoder else model


def torchvision_model(name: str, shape: list[int]) -> Module:
    import torch
    import torchvision

    has_backbone = name.startswith(("lraspp", "fcn", "deeplab"))
    options = {"weights_backbone": None} if has_backbone else {}
    model = torchvision.models.get_model(name, **options)
    # Real statistics in the norms keep the activations of random weights near 1.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model.train()(torch.randn(2, *shape[1:]))
    return model


def first_output(model: Module) -> Module:
    """The model as one that takes its inputs by position and gives one tensor."""
    import torch

    class FirstOutput(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, x: Any, mask: Any = None) -> Any:
            y = self.model(x) if mask is None else self.model(x, attention_mask=mask)
            return y if torch.is_tensor(y) else next(iter(y.values()))

    return FirstOutput().eval()


def export(model: Module, inputs: Inputs, path: Path) -> None:
    import torch

    torch.onnx.export(
        model,
        tuple(inputs.values()),
        path,
        dynamo=False,
        opset_version=17,
        dynamic_axes={name: {0: "batch", 1: "tokens"} for name in inputs if name != "x"},
        input_names=list(inputs),
        output_names=["y"],
    )


def openvino_call(path: Path, arrays: Inputs, threads: int) -> Call:
    # OpenVINO then finds no telemetry to import.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in arrays.items()})
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(arrays, share_inputs=True, share_outputs=True)


def file_call(path: Path, arrays: dict[str, Any], threads: int) -> Call:
    import stridefuse as sf

    loaded = sf.onnx.Model(path, threads)
    return lambda: loaded.run(arrays)["y"]


def torch_call(model: Any, inputs: dict[str, Any], is_frozen: bool) -> Call:
    import torch

    torch.compiler.reset()
    options = {"freezing": is_frozen}
    compiled = torch.compile(model, backend="stridefuse", dynamic=False, options=options)
    return lambda: compiled(*inputs.values()).numpy()


def measure(case: str, folder: Path, threads: int, way: str) -> dict[str, float]:
    # Imported here, so that the times to a first result leave the imports out.
    import onnxruntime  # noqa: F401
    import torch

    import stridefuse  # noqa: F401

    torch.set_grad_enabled(False)
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    name, sizes = case.split("@")
    shape = [int(size) for size in sizes.split("x")]
    inputs = make_inputs(shape)
    arrays = {key: tensor.numpy() for key, tensor in inputs.items()}
    model = first_output(hub_model(name) if "/" in name else torchvision_model(name, shape))
    path = folder / f"{name.replace('/', '--')}.onnx"
    if not path.exists():
        export(model, inputs, path)

    figures = {}
    begun = time.perf_counter()
    ours = (
        file_call(path, arrays, threads)
        if way == "onnx"
        else torch_call(model, inputs, way == "frozen")
    )
    result = ours()
    figures["ours_first_s"] = time.perf_counter() - begun

    begun = time.perf_counter()
    session = open_session(path, threads)
    session.run(None, arrays)
    figures["ort_first_s"] = time.perf_counter() - begun

    expected = model(*inputs.values()).numpy()
    figures["error"] = float(abs(result - expected).max() / abs(expected).max())

    sides: dict[str, Call] = {
        "ours": ours,
        "ort": lambda: session.run(None, arrays),
        "openvino": openvino_call(path, arrays, threads),
    }
    least = race(sides, duration=3.0)
    figures["ms"] = least["ours"] * 1e3
    for peer in ("ort", "openvino"):
        figures[f"against_{peer}"] = least[peer] / least["ours"]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--ours", choices=["onnx", "torch", "frozen"], default="onnx")
    parser.add_argument("models", nargs="*", default=MODELS)
    args = parser.parse_intermixed_args()
    start(args.threads)
    warnings.simplefilter("ignore")
    args.folder.mkdir(parents=True, exist_ok=True)
    for case in args.models:
        figures = measure(case, args.folder, args.threads, args.ours)
        rounded = {key: float(f"{value:.3g}") for key, value in figures.items()}
        print(json.dumps({"model": case, **rounded}), flush=True)


if __name__ == "__main__":
    main()
