"""Writes the short node tests of the `onnx` package to a folder, as seeds: onnx_seeds.py FOLDER

All inputs but the first become initializers, so that the fuzzer also changes axes, sizes and scales.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

MOST_BYTES = 2048

warnings.simplefilter("ignore")
for case in load_model_tests(kind="node"):
    graph = case.model.graph
    arrays = case.data_sets[0][0]
    if not all(isinstance(array, np.ndarray | np.generic) for array in arrays):
        continue
    for port, array in zip(graph.input[1:], arrays[1:], strict=False):
        graph.initializer.append(numpy_helper.from_array(np.asarray(array), port.name))
    del graph.input[1:]
    if case.model.ByteSize() <= MOST_BYTES:
        Path(sys.argv[1], f"{case.name}.onnx").write_bytes(case.model.SerializeToString())
