"""ONNX's own tests of each op. A case passes or is refused, and none gives a wrong answer."""

import contextlib

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")

from onnx.reference import ReferenceEvaluator

import stridefuse as sf


def check(case, run):
    names = [port.name for port in case.model.graph.input]
    for inputs, outputs in case.data_sets:
        results = run(case.model, dict(zip(names, inputs, strict=True)))
        for found, expected in zip(results, outputs, strict=True):
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(found, expected)
                continue
            # The expected values were rounded to 16 bits after each step, and ours only at the end.
            rounding = {"float16": 2**-10, "bfloat16": 2**-7}.get(expected.dtype.name, 0)
            np.testing.assert_allclose(
                found.astype(float),
                expected.astype(float),
                rtol=max(case.rtol, 2 * rounding),
                atol=case.atol,
            )


def run_ours(model, inputs):
    """A call with other sizes comes first, so that this one gets a program with named sizes."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for port in model.graph.input:
        port.type.tensor_type.ClearField("shape")
    loaded = sf.onnx.Model(model.SerializeToString(), threads=1)
    with contextlib.suppress(sf.Error):
        loaded.run({name: enlarged(array) for name, array in inputs.items()})
    return loaded.run(inputs).values()


def enlarged(array):
    """A list of integers is more likely to be a setting than data."""
    if array.ndim == 1 and array.dtype.kind == "i":
        return array
    return np.resize(array, [size if size < 2 else 2 * size for size in array.shape])


def asks_for_more_than_its_graph(case):
    """A function's body may round away what the op itself must keep. ONNX's own evaluator then fails too."""
    try:
        check(case, lambda model, inputs: ReferenceEvaluator(model).run(None, inputs))
    except AssertionError:
        return "_expanded" in case.name
    return False


def test_each_case_is_right_or_refused(node_cases):
    refused = {}
    wrong = {}
    for case in node_cases:
        try:
            check(case, run_ours)
        except sf.Error as error:
            refused[case.name] = str(error)
        except AssertionError as error:
            (refused if asks_for_more_than_its_graph(case) else wrong)[case.name] = str(error)
    print(*(f"{name}: {reason}" for name, reason in refused.items()), sep="\n")
    print(f"{len(node_cases) - len(refused) - len(wrong)} of {len(node_cases)} pass")
    assert not wrong, "\n".join(f"{name}: {reason}" for name, reason in wrong.items())
    assert len(refused) < 0.2 * len(node_cases)
