"""`sf.onnx`: calls, functions and branches, and files that are not to be trusted."""

import os
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")

from onnx import helper, numpy_helper

import stridefuse as sf

HEADER = '<ir_version: 10, opset_import: ["": 21, "local": 1]>\n'
FUNCTION = '<domain: "local", opset_import: ["": 21, "local": 1]>\n'
LINEAR = """model (float[rows, 2] x) => (float[rows, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
    product = MatMul(x, w)
    y = Relu(product)
}"""


def parse(text):
    return onnx.parser.parse_model(HEADER + text)


def load(model, **options):
    return sf.onnx.Model(
        (parse(model) if isinstance(model, str) else model).SerializeToString(), **options
    )


def test_inputs_go_by_name_and_may_have_any_form():
    model = load(LINEAR)
    assert (model.inputs, model.outputs) == ({"x": (np.float32, ("rows", 2))}, ["y"])
    x = np.float32([[1, 0], [-1, 1]])
    for given in [x, np.asfortranarray(x), x.astype(">f4"), x.tolist()]:
        assert model.run({"x": given})["y"].tolist() == [[1, 2], [2, 2]]
    assert model.run({"x": x[:0]})["y"].shape == (0, 2)
    assert "kernel" in str(model.explain({"x": x}))


def test_results_are_the_callers_own():
    model = load(
        "model (float[n] x) => (float[n] y, float[1] w) <float[1] w = {5}> { y = Identity(x) }"
    )
    x = np.float32([1, 2])
    for result in model.run({"x": x}).values():
        result[:] = 0
    assert [result.tolist() for result in model.run({"x": x}).values()] == [[1, 2], [5]]


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({}, "none for `x`"),
        ({"z": np.float32([[1, 2]])}, "one of the inputs `x`, found `z`"),
        ({"x": np.float64([[1, 2]])}, "input `x`: expected f32, found f64"),
        ({"x": np.float32([1, 2])}, r"the shape \[rows, 2\], found \[2\]"),
        ({"x": [["a", "b"]]}, "expected float32"),
        ([1], "a dict"),
    ],
)
def test_a_bad_call_says_what_is_wrong(inputs, words):
    with pytest.raises(sf.Error, match=words):
        load(LINEAR).run(inputs)


def test_an_error_names_its_node():
    model = load("model (float[n] x, int64[m] at) => (float[m] y) { [lookup] y = Gather(x, at) }")
    assert model.run({"x": [1, 2, 3], "at": [-1, 0]})["y"].tolist() == [3, 1]
    for index in [3, -4]:
        with pytest.raises(IndexError, match=f"lookup.*{index}"):
            model.run({"x": [1, 2, 3], "at": [index]})
    with pytest.raises(sf.Error, match=r"^Add `total`"):
        load("model (float[n] a, float[m] b) => (float[n] y) { [total] y = Add(a, b) }").run(
            {"a": [1, 2], "b": [1, 2, 3]}
        )


def test_one_error_lists_all_that_is_not_supported():
    text = """model (float[2, 2] x) => (float y) {
        [first] a = Det(x)
        b = Det(x)
        [fused] c = local.Fused(a, b)
        [odd] y = Relu<slope = 1.0>(c)
    }"""
    listed = (
        "Det in `first` and 1 more, local.Fused in `fused`, the attribute slope of Relu in `odd`"
    )
    with pytest.raises(sf.Error, match=listed):
        load(text)


def test_sizes_and_branches_follow_the_data_of_each_call():
    model = load("""model (float[n] x, int64[2] shape) => (float[a, b] y) {
        total = ReduceSum<keepdims = 0>(x)
        zero = Constant<value_float = 0.0>()
        is_positive = Greater(total, zero)
        doubled = Add(x, x)
        chosen = If(is_positive) <
            then_branch = yes () => (float[n] same) { same = Identity(doubled) },
            else_branch = no () => (float[n] negated) { negated = Neg(x) }>
        y = Reshape(chosen, shape)
    }""")
    assert model.run({"x": [1, 2], "shape": [1, 2]})["y"].tolist() == [[2, 4]]
    assert model.run({"x": [1, 2], "shape": [2, 1]})["y"].tolist() == [[2], [4]]
    assert model.run({"x": [1, -2], "shape": [2, 1]})["y"].tolist() == [[-1], [2]]


def test_functions_take_attributes_and_leave_inputs_out():
    model = load(f"""model (float[n] x) => (float[n] y) {{
        low = local.Leak<slope = 0.5>(x)
        y = local.Leak(low, x)
    }}
    {FUNCTION} Leak <slope: float = 0.25> (x, least) => (y) {{
        leaked = LeakyRelu<alpha: float = @slope>(x)
        y = Clip(leaked, least)
    }}""")
    assert model.run({"x": [-8]})["y"].tolist() == [-1]


def test_an_initializer_is_the_default_of_its_input():
    model = load(
        "model (float[1] x, float[1] w) => (float[1] y) <float[1] w = {2}> { y = Mul(x, w) }"
    )
    results = [model.run({"x": [3]} | more)["y"][0] for more in [{}, {"w": np.float32([5])}, {}]]
    assert results == [6, 15, 6]


def test_each_call_draws_other_noise_and_each_load_the_same():
    text = "model (float[n] x) => (float[n] y) { y = RandomNormalLike<scale = 2.0>(x) }"
    model = load(text)
    zeros = {"x": np.zeros(20_000, np.float32)}
    first, second = (model.run(zeros)["y"] for _ in range(2))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03
    assert abs(first.mean()) < 0.05
    assert abs(first.std() - 2) < 0.05
    np.testing.assert_array_equal(load(text).run(zeros)["y"], first)


def test_threads_share_a_model():
    model = load(LINEAR)

    def is_right(rows):
        return (model.run({"x": np.ones((rows, 2), np.float32)})["y"] == [4, 6]).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, [*range(1, 100)] * 2))


def with_external_weights(folder, location, **entries):
    model = parse(LINEAR)
    weights = model.graph.initializer[0]
    weights.ClearField("float_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        weights.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data_stays_inside_the_models_folder(tmp_path):
    folder = tmp_path / "model"
    (folder / "data").mkdir(parents=True)
    for path in [folder / "data" / "w", tmp_path / "secret"]:
        path.write_bytes(b"abc" + np.float32([1, 2, 3, 4]).tobytes())
    (folder / "link").symlink_to(tmp_path / "secret")
    (folder / "up").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe")

    path = with_external_weights(folder, "data/w", offset=3, length=16)
    assert sf.onnx.Model(path).run({"x": [[1, 1]]})["y"].tolist() == [[4, 6]]
    with pytest.raises(sf.Error, match="no folder"):
        sf.onnx.Model(path.read_bytes())
    for location in ["../secret", tmp_path / "secret", "link", "up/secret"]:
        with pytest.raises(sf.Error, match="leaves the model's folder"):
            sf.onnx.Model(with_external_weights(folder, location))
    for location, offset, words in [
        ("pipe", 0, "regular file"),
        ("data/w", 4, "ends after 19 bytes"),
    ]:
        with pytest.raises(sf.Error, match=words):
            sf.onnx.Model(with_external_weights(folder, location, offset=offset))


def test_the_links_of_the_hubs_cache_are_followed(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    (blobs / "1234").write_bytes(np.float32([1, 2, 3, 4]).tobytes())
    (snapshot / "weights").symlink_to(blobs / "1234")
    (snapshot / "model.onnx").symlink_to(with_external_weights(blobs, "weights"))
    assert sf.onnx.Model(snapshot / "model.onnx").run({"x": [[1, 1]]})["y"].tolist() == [[4, 6]]


def test_no_part_of_a_file_is_taken_for_the_whole():
    model = parse(LINEAR)
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.float32([[1, 2], [3, 4]]), "w"))
    del model.opset_import[1]
    whole = model.SerializeToString()
    for length in range(len(whole)):
        with pytest.raises(sf.Error):
            sf.onnx.Model(whole[:length])


def nested_branches(depth):
    body = "y = Identity(x)"
    for _ in range(depth):
        body = f"y = If(x) <then_branch = a () => (bool y) {{ {body} }}, else_branch = b () => (bool x) {{}}>"
    return f"model (bool x) => (bool y) {{ {body} }}"


def doubling_functions(depth):
    calls = (
        f"{FUNCTION} F{n} (x) => (y) {{ a = local.F{n + 1}(x) y = local.F{n + 1}(a) }}"
        for n in range(depth)
    )
    last = f"{FUNCTION} F{depth} (x) => (y) {{ y = Relu(x) }}"
    return "\n".join(["model (float x) => (float y) { y = local.F0(x) }", *calls, last])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("model (float x) => (float y) { a = Add(x, y) y = Relu(a) }", "no cycle"),
        ("model (float x) => (float y) { y = Relu(unknown) }", "`unknown`"),
        (
            f"model (float x) => (float y) {{ y = local.F(x) }} {FUNCTION} F (x) => (y) {{ y = local.F(x) }}",
            "at most 32",
        ),
        (doubling_functions(30), "at most 200000 nodes"),
        (
            "model (float x) => (float y) <int64[2] s = {100000, 100000}> { y = ConstantOfShape(s) }",
            "in a constant",
        ),
        (
            "model (float x) => (float y) <int64[2] s = {1000000, 1000000}> { y = Expand(x, s) }",
            "in a value",
        ),
        ("model (float x) => (float y) <float[100000, 100000] w = {1}> { y = Add(x, w) }", "`w`"),
    ],
    ids=["cycle", "undefined", "recursion", "doubling", "constant", "value", "initializer"],
)
def test_a_file_cannot_ask_for_too_much(text, words):
    with pytest.raises(sf.Error, match=words):
        load(text).run({"x": 1.0})


def test_nodes_may_come_in_any_order_and_nest():
    assert load("model (float x) => (float y) { y = Neg(a) a = Abs(x) }").run({"x": 2.0})["y"] == -2
    assert load(nested_branches(20)).run({"x": True})["y"]


def test_the_manual_lists_the_ops():
    page = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text()
    listed = page.partition("## Ops")[2].split("\n\n")[1]
    assert re.findall(r"\w+", listed) == sf.onnx.supported_ops()


EDGES = [0, 1, -1, 2, 3, -7, 64, 2**24, 2**31, 2**62, 2**63 - 1, -(2**63)]


def spoil(model, inputs, rng):
    """Changes one thing about a model or its inputs."""
    node = rng.choice(model.graph.node)
    name = rng.choice([*inputs, None])
    match rng.randrange(6):
        case 0 if node.attribute:
            attribute = rng.choice(node.attribute)
            attribute.i = rng.choice(EDGES)
            attribute.f = rng.choice([0, -1, 1e30, float("nan")])
            attribute.ints[:] = [rng.choice([size, size, *EDGES]) for size in attribute.ints][
                : rng.choice([9, 9, 1])
            ]
        case 1 if node.input:
            node.input[rng.randrange(len(node.input))] = name or ""
        case 2:
            node.op_type = rng.choice(sf.onnx.supported_ops())
            del node.attribute[:]
        case 3 if name:
            inputs[name] = np.resize(
                inputs[name], [rng.choice([0, 1, 2, 3]) for _ in range(rng.randrange(5))]
            )
        case 4 if name and inputs[name].size and inputs[name].dtype.kind in "if":
            inputs[name] = inputs[name].copy()
            inputs[name].flat[rng.randrange(inputs[name].size)] = np.int64(
                rng.choice(EDGES)
            ).astype(inputs[name].dtype)
        case 5:
            node.attribute.append(helper.make_attribute("axis", rng.choice(EDGES)))


@pytest.mark.filterwarnings("ignore")
def test_spoilt_models_give_a_result_or_an_error(node_cases):
    """`STRIDEFUSE_MODELS` sets how many."""
    cases = [case for case in node_cases if len(case.model.graph.node) == 1]
    by_op = {
        op: [case for case in cases if case.model.graph.node[0].op_type == op]
        for op in sf.onnx.supported_ops()
    }
    results = 0
    count = int(os.environ.get("STRIDEFUSE_MODELS", "2000"))
    for seed in range(count):
        rng = random.Random(seed)
        case = rng.choice(rng.choice([each for each in by_op.values() if each]))
        model = onnx.ModelProto.FromString(case.model.SerializeToString())
        inputs = {
            port.name: array
            for port, array in zip(model.graph.input, case.data_sets[0][0], strict=True)
        }
        for port in model.graph.input:
            port.type.tensor_type.ClearField("shape")
        for _ in range(rng.randint(1, 3)):
            spoil(model, inputs, rng)
        file = bytearray(model.SerializeToString())
        if seed % 10 == 0:
            file[rng.randrange(len(file))] = rng.randrange(256)
        try:
            sf.onnx.Model(file, threads=1).run(inputs)
            results += 1
        except sf.Error as error:
            assert "a bug in stridefuse" not in str(error), seed
    assert 0.2 * count < results < 0.9 * count
