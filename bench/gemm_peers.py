#!/usr/bin/env python3
"""Times `matmul` against OpenBLAS and ONNX Runtime, and prints one JSON object a line.

    pip install . onnx onnxruntime
    bench/gemm_peers.py [--threads 1] [f32:BATCH,M,K,N[,T] ...]

`T` gives the weights as [N, K], as a linear layer holds them. A ratio is the peer's time over ours.
Against OpenBLAS both sides get the weights with each call. Against ONNX Runtime both get them in a
model, and pack them once. It needs Linux.
"""

import argparse
import json
from typing import Any

from driver.onnx_runtime import open_session
from driver.race import race, start

SHAPES = [
    "f32:1,1024,1024,1024",
    "f64:1,1000,1100,1200",
    "f32:1,128,768,3072,T",
    "f32:1,16,384,1536,T",
    "f32:1,3136,64,256,T",
    "f32:1,12544,27,32,T",
    "f32:12,128,64,128,T",
    "f64:1,100000,20,20",
    "f64:1,50,100000,50",
    "f32:1,1024,8,1024",
    "f32:1,128,128,128",
    "f32:1,1,4096,4096,T",
]

# NumPy is imported only after `start`, which sets how many threads OpenBLAS takes.
Array = Any


def onnx_product(a: Array, b: Array) -> bytes:
    """A model that multiplies its input `a` by the constant `b`."""
    from onnx import helper, numpy_helper

    element = helper.np_dtype_to_tensor_dtype(a.dtype)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["a", "b"], ["y"])],
        "product",
        [helper.make_tensor_value_info("a", element, a.shape)],
        [helper.make_tensor_value_info("y", element, (*a.shape[:-1], b.shape[-1]))],
        [numpy_helper.from_array(b, "b")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return bytes(model.SerializeToString())


def measure(shape: str, threads: int) -> dict[str, float]:
    import numpy as np

    import stridefuse as sf

    dtype, sizes = shape.split(":")
    batch, m, k, n = map(int, sizes.removesuffix(",T").split(","))
    batch_axes = (batch,) if batch > 1 else ()
    numpy_dtype = dtype.replace("f", "float")
    random = np.random.default_rng(0)
    a = random.standard_normal((*batch_axes, m, k), numpy_dtype)
    b = random.standard_normal((*batch_axes, k, n), numpy_dtype)
    if sizes.endswith("T"):
        b = np.ascontiguousarray(b.mT).mT

    text = f"""a = input {dtype}{list(a.shape)}
        b = input {dtype}{list(b.shape)}
        y = matmul(a, b)
        output y"""
    program = sf.Graph.parse(text).compile(threads=threads)
    np.testing.assert_allclose(program(a=a, b=b)["y"], a @ b, atol=1e-4 * k**0.5)
    file = onnx_product(a, b)
    session = open_session(file, threads)
    model = sf.onnx.Model(file, threads)

    sides = {
        "ours": lambda: program(a=a, b=b),
        "packed": lambda: model.run({"a": a}),
        "ort": lambda: session.run(None, {"a": a}),
    }
    least = race(sides, duration=1.0)
    # Last and apart, since OpenBLAS's threads spin after a call.
    least |= race({"blas": lambda: a @ b}, duration=0.5)

    operations = 2 * batch * m * k * n
    rates = {f"{side}_gflops": operations / time / 1e9 for side, time in least.items()}
    ratios = {
        "against_blas": least["blas"] / least["ours"],
        "against_ort": least["ort"] / least["packed"],
    }
    return rates | ratios


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    args = parser.parse_args()
    start(args.threads)
    for shape in args.shapes:
        figures = {key: round(value, 2) for key, value in measure(shape, args.threads).items()}
        print(json.dumps({"shape": shape, **figures}), flush=True)


if __name__ == "__main__":
    main()
