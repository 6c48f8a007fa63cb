"""The arrays that go in and come out, well formed or not."""

import ctypes
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from against_numpy import assert_same

import stridefuse as sf

X = np.arange(12, dtype=np.float32).reshape(3, 4)
TEXT = (
    "x = input f32[rows, columns]\nscale = input f32[]\ny = mul(x, scale)\ns = sum(y)\noutput y, s"
)
double = sf.jit(lambda x: x + x)
strict_double = sf.jit(lambda x: x + x, strict=True)


@pytest.fixture(scope="module")
def program():
    return sf.Graph.parse(TEXT).compile(threads=1)


class Foreign:
    """An array of which only DLPack is known."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return (1, 0)


def misaligned(array):
    moved = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    moved[...] = array
    return moved


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def test_a_program_takes_and_gives_arrays_by_name(program):
    for scale in (2, 2, 0.5, np.float32(3), np.array(4, np.float32)):
        outputs = program(scale=scale, x=X[::-1])
        assert list(outputs) == ["y", "s"]
        assert_same(outputs["s"], (X[::-1] * scale).sum(-1, keepdims=True))
    assert (program.inputs, program.outputs) == (
        {"x": "f32", "scale": "f32"},
        {"y": "f32", "s": "f32"},
    )
    assert program.explain(x=X, scale=1).bytes_moved >= 2 * X.nbytes


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"x": X}, TypeError, "the input `scale`"),
        ({"x": X, "scale": 1, "z": X}, TypeError, r"\(x, scale\), found `z`"),
        ({"x": X.astype(float), "scale": 1}, TypeError, "`x`: expected f32, found f64"),
        ({"x": X[0], "scale": 1}, ValueError, "`x`: expected shape"),
        ({"x": [[1.0]], "scale": 1}, TypeError, "`x`: expected an array, found list"),
        ({"x": X, "scale": 1, "out": {"y": X.T.copy()}}, ValueError, "`y`: expected shape"),
        ({"x": X, "scale": 1, "out": X.copy()}, TypeError, "2 arrays in `out`"),
    ],
)
def test_wrong_calls(program, arguments, kind, words):
    with pytest.raises(kind, match=words):
        program(**arguments)


def test_wrong_text_and_options():
    with pytest.raises(sf.Error, match="line 2, column 5") as caught:
        sf.Graph.parse("x = input f32[n]\ny = nothing(x)")
    assert caught.value.line == 2
    with pytest.raises(ValueError, match="found `gpu`"):
        sf.Graph.parse(TEXT).compile(backend="gpu")


def test_stores_gradients_and_odd_names():
    graph = sf.Graph.parse('"0.w" = input f32[n]\nout = input f32[n]\nstore(out, "0.w")')
    program, target = graph.compile(), np.zeros(4, np.float32)
    for row in X:
        assert program(**{"0.w": row}, out=target) == {}
        assert_same(target, row)
    backward = sf.Graph.parse("x = input f32[n]\ny = mul(x, x)\noutput y").gradient("x").compile()
    (slope,) = backward(**dict.fromkeys(backward.inputs, X[1])).values()
    assert_same(slope, 2 * X[1] * X[1])


def test_nothing_is_copied():
    x = np.ones((1000, 1000), np.float32)[::-1, ::2].T
    out = np.empty((1000, 1000), np.float32)[:500]
    tracemalloc.start()
    assert double(x, out=out) is out
    double(Foreign(x), out=Foreign(out))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < out.nbytes / 10
    assert (out == 2).all()


def test_large_results_own_memory_that_is_used_again():
    x = np.ones(100_001)
    both = sf.jit(lambda x: (x + x, x * 3))
    addresses = {result.ctypes.data for result in both(x)}
    first, second = both(x + 1)
    assert {first.ctypes.data, second.ctypes.data} == addresses
    assert first.flags.owndata
    assert not addresses & {result.ctypes.data for result in both(x)}
    second.resize(300_000, refcheck=False)
    assert second.sum() == 6 * len(x)
    assert np._core.multiarray.get_handler_name() == "default_allocator"


def test_results_have_the_order_of_their_input():
    for _ in range(2):
        assert double(X.T).strides == (X.T + X.T).strides


@pytest.mark.parametrize("change", [misaligned, read_only, lambda x: x.astype(">f4")])
def test_awkward_arrays_are_read_and_are_not_written(change):
    for _ in range(2):
        assert_same(double(change(X)), X + X)
    with pytest.raises(sf.Error, match="misaligned|read-only|byte order"):
        double(X, out=change(X))


def test_a_field_of_packed_records():
    records = np.zeros(5, [("flag", "u1"), ("value", "f4")])
    records["value"] = range(5)
    assert double(records["value"]).tolist() == [0, 2, 4, 6, 8]


@pytest.mark.parametrize("dtype", ["clongdouble", "longdouble", "object", "U3", "datetime64[s]"])
def test_other_dtypes_are_named(program, dtype):
    with pytest.raises(TypeError, match="`x`: expected floats, integers or bools"):
        program(x=np.zeros((3, 1), dtype), scale=1)
    with pytest.raises(sf.TraceError, match="an array of"):
        strict_double(np.zeros(3, dtype))


def test_arrays_that_mean_more_than_their_memory(program):
    with pytest.raises(TypeError, match="MaskedArray"):
        program(x=np.ma.array(X, mask=X > 3), scale=1)
    invert = sf.Graph.parse("x = input bool[r, c]\ny = not(x)\noutput y").compile()
    for bytes_ in (np.uint8([[0, 1, 2]]), np.uint8([[0, 1, 0, 1], [0, 0, 1, 2]])[:, ::-2]):
        invert(x=np.zeros_like(bytes_, bool))
        with pytest.raises(TypeError, match="bools that are 0 or 1"):
            invert(x=bytes_.view(bool))
        assert_same(double(bytes_.view(bool)), bytes_ > 0)
    assert double(np.uint8([1, 7, 0, 7])[::2].view(bool)).tolist() == [True, False]


def test_a_target_may_overlap_an_input_but_not_a_target(program):
    data = np.arange(1000, dtype=np.float32)
    double(data[::-1], out=data)
    assert_same(data, np.arange(1000, dtype=np.float32)[::-1] * 2)
    y = X.copy()
    with pytest.raises(ValueError, match="`y` and `s`, which overlap"):
        program(x=X, scale=1, out=(y, y[:, :1]))
    with pytest.raises(ValueError, match="overlaps itself"):
        double(X[0], out=np.lib.stride_tricks.as_strided(y, (4,), (0,)))


def test_dlpack():
    class Old(Foreign):
        def __dlpack__(self):
            return self.array.__dlpack__()

    class Elsewhere(Foreign):
        def __dlpack_device__(self):
            return (2, 0)

    class Lying(Foreign):
        def __dlpack__(self, **_):
            capsule, pointer = self.array.__dlpack__(), ctypes.pythonapi.PyCapsule_GetPointer
            pointer.restype, pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
            ctypes.c_int32.from_address(pointer(capsule, b"dltensor") + 8).value = 2
            return capsule

    assert_same(double(Foreign(X.T[::-1])), 2 * X.T[::-1])
    assert_same(double(Old(X)), 2 * X)
    for target in (Foreign(read_only(X)), Old(X.copy())):
        with pytest.raises(ValueError, match="read-only"):
            double(X, out=target)
    for kind in (Elsewhere, Lying):
        with pytest.raises(sf.TraceError, match="on the CPU"):
            strict_double(kind(X))
    # The function is called as it is, and a note on its own error says why.
    with pytest.raises(TypeError, match="(?s)unsupported operand.*aligned"):
        double(Foreign(misaligned(X)))


def test_the_dtypes_of_ml_dtypes():
    x = X.astype(ml_dtypes.bfloat16)
    for _ in range(2):
        assert (double(x).dtype, double(x).tolist()) == (x.dtype, (2 * X).tolist())
    narrow = sf.jit(lambda x: x.astype(ml_dtypes.float8_e5m2))(X)
    assert narrow.tobytes() == X.astype(ml_dtypes.float8_e5m2).tobytes()


def test_torch_tensors(program):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X).t()[1:]
    for dtype in (torch.float32, torch.bfloat16, torch.int16):
        result = sf.jit(lambda x: (x * 3 + x.max(axis=0)).astype(x.dtype))(given := x.to(dtype))
        torch.testing.assert_close(result, given * 3 + given.amax(0))
    assert torch.equal(program(x=torch._neg_view(x), scale=2)["y"], -2 * x)
    out = torch.zeros(3, 3)
    assert double(x, out=out) is out
    assert torch.equal(out, x + x)
    assert out._version == 1
    for wrong, words in [
        (x.to("meta"), "on the CPU"),
        (x.to_sparse(), "strided"),
        (x.clone().requires_grad_(), "autograd"),
        (x.to(torch.complex64), "floats, integers or bools"),
    ]:
        with pytest.raises(sf.TraceError, match=words):
            strict_double(wrong)
        assert type(double(wrong)) is torch.Tensor


def test_a_function_that_pytorch_can_run_keeps_its_meaning():
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X.copy())
    for function in (
        lambda x: x.std(),
        lambda x: x.max(axis=0).values,
        lambda x: x.int() / 2,
        lambda x: x * isinstance(x, torch.Tensor),
        lambda x: (x > 3) * 0.5,
    ):
        for _ in range(2):
            torch.testing.assert_close(sf.jit(function)(x), function(x))
    weights = x.clone().requires_grad_()
    double(weights).sum().backward()
    assert (weights.grad == 2).all()

    def update(x, step):
        x -= 0.5 * step
        return x

    fused = sf.jit(update, strict=True)
    assert fused(x, x * 2) is x
    assert (x._version, x.abs().max()) == (1, 0)
    assert fused.explain(x, x).kernels == 1
