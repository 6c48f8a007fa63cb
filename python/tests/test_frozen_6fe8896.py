"""Programs written against the Python page of the release 6fe8896. They must keep working as they are.

What `CHANGELOG.md` lists as changed on purpose is not here.
"""

import inspect
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import stridefuse as sf

SCALE = "x = input f32[rows, n]\nscale = input f32[]\ny = mul(x, scale)\noutput y"


def plain_softmax(x, temperature=1.0):
    e = np.exp((x - x.max(axis=-1, keepdims=True)) / temperature)
    return e / e.sum(axis=-1, keepdims=True)


@sf.jit
def softmax(x, temperature=1.0):
    return plain_softmax(x, temperature)


@pytest.fixture
def x():
    return np.random.default_rng(0).random((12, 20), np.float32)


@pytest.fixture
def program():
    return sf.Graph.parse(SCALE).compile(threads=1)


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    module.compiler.reset()
    module.manual_seed(0)
    return module


def test_jit_and_out(x):
    y = softmax(x)
    assert y.dtype == np.float32
    assert_allclose(y, plain_softmax(x), rtol=1e-5)
    softmax(x[:7].T, 0.5, out=y[:7].T)
    assert_allclose(y[:7].T, plain_softmax(x[:7].T, 0.5), rtol=1e-5)


def test_threads_change_no_bit(x):
    large = np.tile(x, (100, 10))
    assert_array_equal(sf.jit(threads=1)(plain_softmax)(large), softmax(large))


def test_explain(x):
    explanation = softmax.explain(x)
    assert "kernel" in str(explanation)
    assert "<svg" in explanation._repr_svg_()


def test_promotion_is_numpys():
    def function(small, floats):
        return small + 1, small * floats, small / 2, small.sum()

    args = np.int8([1, 127]), np.float16([0.5, 2])
    for found, expected in zip(sf.jit(function)(*args), function(*args), strict=True):
        assert_array_equal(found, expected, strict=True)


KINDS = {
    "elementwise": lambda x: np.where(x > 0.5, np.tanh(x), np.clip(x, 0.1, 0.2)) + np.round(x * 4),
    "conversions": lambda x: (
        np.diff(np.nan_to_num(x)) + np.isclose(x, 0.5)[:, 1:].astype(np.float32)
    ),
    "rows": lambda x: (
        x.mean(0) + x.std(0) + np.ptp(x, axis=0) + np.linalg.norm(x, axis=0) + x.cumsum(0)
    ),
    "order": lambda x: np.sort(x) + np.argsort(x) + x.argmax() + np.count_nonzero(x > 0.5),
    "products": lambda x: x @ x.T + np.outer(x[:, 0], x[:, 1]) + np.dot(x[0], x[1]),
    "shapes": lambda x: (
        np.concatenate([np.flip(x), np.roll(x, 3, 1), np.tril(x)]).reshape(-1, 10).T
    ),
    "windows": lambda x: sliding_window_view(np.pad(x, 1), 3, axis=1).sum(-1),
    "indexing": lambda x: (
        x[::-2, None, ..., 3] + x[np.argmax(x, 0)[:6], :1] + np.take(x, x.argmin())
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_function(kind, x):
    assert_allclose(sf.jit(KINDS[kind])(x), KINDS[kind](x), rtol=1e-5, atol=1e-6, strict=True)


def test_writes_to_arguments(x):
    def update(x, y):
        x += 1
        x[1:, ::2] = y[1:, :10]
        x[x > 1.5] = 0
        np.multiply(x, 2, out=y)

    ours = [x.copy(), x.copy()]
    numpys = [x.copy(), x.copy()]
    sf.jit(update)(*ours)
    update(*numpys)
    assert_array_equal(ours, numpys)


def test_traces(x):
    function = sf.jit(lambda x, scale, shift: x * scale + shift + x.shape[0])
    function(x, 0.5, 1)
    function(x[:5, ::3].T, 0.25, 7)
    assert function.traces == 1
    function(x.astype(np.float64), 0.5, 1)
    function(x[0], 0.5, 1)
    assert function.traces == 3


def test_a_test_on_a_number_is_taken_again(x):
    function = sf.jit(lambda x, n: x * n if n > 2 else -x)
    assert_array_equal(function(x, 3), x * 3)
    assert_array_equal(function(x, 1), -x)
    assert function.traces == 2


def test_a_bad_index_names_its_line_and_writes_nothing(x):
    line = inspect.currentframe().f_lineno + 4

    @sf.jit
    def look_up(table, ids):
        return table[ids] + 1

    out = np.zeros((2, 20), np.float32)
    with pytest.raises(IndexError, match=f"{os.path.basename(__file__)}:{line}") as caught:
        look_up(x, np.array([0, 12]), out=out)
    assert isinstance(caught.value, sf.Error)
    assert not out.any()


def test_the_error_types(x, program):
    assert issubclass(sf.TraceError, sf.Error)
    with pytest.raises(ValueError) as bad_text:
        sf.Graph.parse("y = nonsense(")
    with pytest.raises(TypeError) as bad_dtype:
        program(x=x.astype(np.float64), scale=2.0)
    assert isinstance(bad_text.value, sf.Error)
    assert isinstance(bad_dtype.value, sf.Error)


def test_a_graph_in_the_text_form(x, program):
    assert isinstance(program, sf.Program)
    outputs = program(x=x, scale=2.0)
    assert list(outputs) == ["y"]
    assert_array_equal(outputs["y"], x * 2)
    program(x=x, scale=3.0, out={"y": outputs["y"]})
    assert_array_equal(outputs["y"], x * 3)


def test_a_store_updates_its_input(x):
    graph = sf.Graph.parse("x = input f32[rows, n]\ny = mul(x, 2)\nstore(x, y)")
    expected = x * 2
    graph.compile()(x=x)
    assert_array_equal(x, expected)


def test_awkward_arrays_are_read_and_never_written(x, program):
    read_only = x.copy()
    read_only.flags.writeable = False
    misaligned = np.frombuffer(bytearray(1) + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for array in (read_only, misaligned, x.astype(x.dtype.newbyteorder())):
        assert_array_equal(program(x=array, scale=2.0)["y"], x * 2)
        assert_allclose(softmax(array), plain_softmax(x), rtol=1e-5)
        with pytest.raises(sf.Error):
            program(x=x, scale=2.0, out={"y": array})
    with pytest.raises(sf.Error):
        program(x=np.ma.masked_less(x, 0.5), scale=2.0)


def test_an_input_within_a_target_is_copied_first(x, program):
    expected = x[::-1] * 2
    program(x=x[::-1], scale=2.0, out={"y": x})
    assert_array_equal(x, expected)


def test_dlpack(x, program):
    class Foreign:
        def __dlpack__(self, **options):
            return x.__dlpack__(**options)

        def __dlpack_device__(self):
            return x.__dlpack_device__()

    assert_array_equal(softmax(Foreign()), softmax(x), strict=True)
    assert_array_equal(program(x=Foreign(), scale=2.0)["y"], x * 2, strict=True)


def test_tensors_of_pytorch(x, program, torch):
    tensor = torch.from_numpy(x)
    assert torch.equal(softmax(tensor), torch.from_numpy(softmax(x)))
    assert torch.equal(program(x=tensor, scale=2.0)["y"], tensor * 2)
    assert torch.equal(sf.jit(lambda x: x + x)(tensor.bfloat16()), tensor.bfloat16() * 2)
    for refused in (tensor.clone().requires_grad_(), tensor.to("meta")):
        with pytest.raises(sf.Error):
            program(x=refused, scale=2.0)


def test_many_threads_call_one_function(x):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(softmax, [x] * 16))
    assert_array_equal(results, [softmax(x)] * 16)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_forked_child():
    code = """
import os, numpy as np, stridefuse as sf
double = sf.jit(lambda x: x * 2)
x = np.ones(1 << 20)
double(x)
if os.fork() == 0:
    os._exit(0 if (double(x) == 2).all() else 1)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_pickling(x, program):
    def again(thing):
        return pickle.loads(pickle.dumps(thing))

    assert_array_equal(again(softmax)(x), softmax(x))
    assert_array_equal(again(sf.Graph.parse(SCALE)).compile()(x=x, scale=2.0)["y"], x * 2)
    assert_array_equal(again(program)(x=x, scale=2.0)["y"], x * 2)


def test_dask(x):
    blocks = pytest.importorskip("dask.array").from_array(x, chunks=(4, 20))
    assert_array_equal(blocks.map_blocks(softmax).compute(), softmax(x))


def test_torch_compile_trains_and_reports(torch):
    from stridefuse.torch import reporting

    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU(), torch.nn.Dropout())
    with reporting() as report:
        torch.compile(model, backend="stridefuse")(torch.ones(8, 64)).sum().backward()
    assert model[0].weight.grad.any()
    assert report.regions > 0
    assert report.fused["gelu"] == 1
    assert "native_dropout" in [op for op, _why in report.left]
    assert "Left to PyTorch" in str(report)


@pytest.mark.parametrize("products", ["all", "none", "faster"])
def test_torch_compile_with_dynamic_shapes_and_options(products, torch):
    from stridefuse.torch import reporting

    def function(x):
        return (x @ x.t()).relu().t()

    compiled = torch.compile(
        function, backend="stridefuse", dynamic=True, options={"products": products}
    )
    with reporting() as report:
        for rows in (3, 9):
            x = torch.randn(rows, 5)
            torch.testing.assert_close(compiled(x), function(x), check_stride=True)
    if products != "faster":
        assert ("mm" in report.fused) == (products == "all")
