import warnings

import numpy as np
import pytest

PLAIN_NUMBERS = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16}


@pytest.fixture(scope="session")
def node_cases():
    """The tests of ops in the `onnx` package whose tensors are plain numbers, with those as arrays."""
    onnx = pytest.importorskip("onnx")
    from onnx.backend.test.loader import load_model_tests

    def has_plain_numbers(case):
        ports = [*case.model.graph.input, *case.model.graph.output]
        return all(port.type.tensor_type.elem_type in PLAIN_NUMBERS for port in ports)

    def as_array(value):
        is_message = isinstance(value, onnx.TensorProto)
        return onnx.numpy_helper.to_array(value) if is_message else np.asarray(value)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = list(filter(has_plain_numbers, load_model_tests(kind="node")))
    for case in cases:
        case.data_sets = [[list(map(as_array, side)) for side in pair] for pair in case.data_sets]
    return cases
