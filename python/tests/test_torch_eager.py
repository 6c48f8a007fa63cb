"""Whatever eager PyTorch serves, the back end serves too, and its report says who ran what."""

import copy
import random

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from stridefuse.torch import _region, reporting


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled(function, **options):
    return torch.compile(function, backend="stridefuse", fullgraph=True, **options)


def misaligned(tensor, offset=1):
    """A copy such as `from_pretrained` maps from a file whose header has an odd length."""
    memory = bytearray(offset + tensor.nbytes)
    return (
        torch.frombuffer(memory, dtype=tensor.dtype, offset=offset).view(tensor.shape).copy_(tensor)
    )


def test_misaligned_tensors_of_any_dtype_and_strides():
    def function(tensors):
        return [(x + 1, x.t()[::2] * 2, x.amax()) for x in tensors]

    dtypes = [torch.float64, torch.float32, torch.bfloat16, torch.int64, torch.int16]
    aligned = [(torch.randn(5, 7) * 9).to(dtype) for dtype in dtypes]
    ours = compiled(function)
    with reporting() as report:
        for place in (misaligned, torch.clone, lambda x: misaligned(x, 2)):
            for view in (lambda x: x.t()[1:], lambda x: x[2, 3].expand(2, 2)):
                tensors = [view(place(x)) for x in aligned]
                assert_close(ours(tensors), function(tensors), rtol=0, atol=0)
    assert not report.left


def test_misaligned_weights_are_read_in_place_and_give_the_same_bits():
    aligned = nn.Sequential(nn.Embedding(50, 32), nn.LayerNorm(32), nn.Linear(32, 64))
    model = copy.deepcopy(aligned)
    for parameter in model.parameters():
        parameter.data = misaligned(parameter.data)
    addresses = [parameter.data_ptr() for parameter in model.parameters()]
    ids = torch.randint(50, (3, 9))
    with reporting() as report:
        for _ in range(2):
            results = []
            for side in (aligned, model):
                results.append(compiled(side)(ids))
                results[-1].square().sum().backward()
                for parameter in side.parameters():
                    parameter.data -= 0.01 * parameter.grad
            assert torch.equal(*results)
    assert {op for op, _ in report.left} == {"embedding_dense_backward"}
    assert addresses == [parameter.data_ptr() for parameter in model.parameters()]


def test_a_misaligned_tensor_keeps_its_buffer_and_is_not_copied():
    memory = bytearray(4097)
    weights = torch.frombuffer(memory, dtype=torch.float32, offset=1)
    total = compiled(torch.sum)
    assert total(weights) == 0
    memory[1:5] = torch.tensor([3.0]).numpy().tobytes()
    with torch.profiler.profile(profile_memory=True) as profile:
        assert total(weights) == 3
    assert max(event.cpu_memory_usage for event in profile.events()) < weights.nbytes
    compiled(torch.Tensor.neg_)(weights)
    assert memory[1:5] == torch.tensor([-3.0]).numpy().tobytes()


def test_no_kernel_makes_a_whole_copy_of_misaligned_weights(monkeypatch):
    def function(table, ids):
        x = F.embedding(ids, table) + table.t()[:, ids].t() + table.gather(0, ids[:, None])
        x = F.linear(F.linear(x, table), table)
        return F.linear(x, table).tanh() @ table

    temporaries = []

    class Watched:
        def __init__(self, program):
            self.program = program

        def run(self, inputs, targets):
            temporaries.append(self.program.explain(inputs, targets).figures()[2])
            self.program.run(inputs, targets)

    call = _region._Call
    monkeypatch.setattr(_region, "_Call", lambda program, *rest: call(Watched(program), *rest))
    table = torch.randn(1024, 1024) / 32
    ids = torch.tensor([5, 1000])
    assert torch.equal(compiled(function)(misaligned(table), ids), compiled(function)(table, ids))
    assert len(temporaries) == 2
    assert temporaries[0] < table.nbytes / 8


def test_gradients_whose_memory_does_not_hold_their_values():
    x = torch.randn(3, 4, requires_grad=True)
    gradients = [
        torch._efficientzerotensor(3, 4),
        torch._neg_view(torch.randn(3, 4)),
        misaligned(torch.randn(3, 4)),
        torch.randn(()).expand(3, 4),
    ]
    with reporting() as report:
        for gradient in gradients:
            found = torch.autograd.grad(compiled(torch.square)(x), x, gradient)
            assert_close(found, torch.autograd.grad(x.square(), x, gradient))
    assert not report.left


def test_inputs_whose_memory_does_not_hold_their_values():
    def function(x):
        return x + 1, x[1:] * 2, x.clone(), torch.cat([x, x]), x[:, None] @ x[None]

    ours = compiled(function)
    negated = torch.randn(3, dtype=torch.complex64).conj().imag
    for x in (torch.randn(3), negated, torch._efficientzerotensor(3)):
        assert_close([y.clone() for y in ours(x)], [y.clone() for y in function(x)])


def test_a_zero_that_depends_on_values_keeps_its_sign():
    ours = compiled(lambda x, y: x.copysign(y.item()))
    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        assert [ours(torch.ones(()), torch.tensor(zero)) for zero in (0.0, -0.0)] == [1, -1]


def test_dropout_on_an_empty_batch():
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout())
    with reporting() as report:
        compiled(model)(torch.ones(0, 4)).sum().backward()
    assert not model[0].weight.grad.any()
    assert {op for op, _ in report.left} == {"native_dropout"}


@pytest.mark.parametrize("error", [MemoryError, BaseException])
def test_pytorch_runs_a_region_that_fails(error, monkeypatch):
    def fail():
        raise error("the compiler broke")

    def function(x):
        return (x.t() * 2).max(0), x.split(2)[1] + 1

    monkeypatch.setattr(_region, "programs", fail)
    x = torch.randn(4, 3)
    with reporting() as report:
        assert_close(compiled(function)(x), function(x), check_stride=True)
    assert report.left == {("call of a region", "the compiler broke"): 1}


def shuffled(tensor, rng):
    """The same values, with the axes in any order in memory."""
    order = rng.sample(range(tensor.dim()), tensor.dim())
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)


@pytest.mark.parametrize("dynamic", [False, True])
def test_results_have_eagers_strides(dynamic):
    def function(x, i, j, a, b):
        indexed = x[i], x[:, i], x[i, j], x[i, :, j], x[:, i[0], j], x[i] + 1, x[i.int()], x[i[0]]
        return indexed, a // b, a.copysign(b), a.logaddexp(b), a.logical_or(b)

    rng = random.Random(0)
    for _ in range(1 if dynamic else 5):
        args = [
            torch.randn(3, 4, 5),
            *torch.randint(3, (2, 2, 6)),
            torch.randn(7, 1, 8),
            torch.randn(9, 8),
        ]
        args = [shuffled(arg, rng) for arg in args]
        torch.compiler.reset()
        with reporting() as report:
            assert_close(
                compiled(function, dynamic=dynamic)(*args), function(*args), check_stride=True
            )
        assert not report.left


@pytest.mark.parametrize("options", [None, {"products": "faster"}])
def test_a_fixed_rule_fuses_each_product(options):
    def function(pairs):
        return [a @ b for a, b in pairs]

    pairs = [
        (torch.randn(rows, 300, dtype=dtype), torch.randn(300, 200, dtype=dtype))
        for rows in (1, 256)
        for dtype in (torch.float32, torch.float64, torch.bfloat16)
    ]
    with reporting() as report:
        compiled(function, options=options)(pairs)
    assert report.fused == {"mm": 6}
    assert not report.left


def test_the_report_has_graph_breaks():
    @torch.compiler.disable
    def hidden(x):
        return x.sin()

    with reporting() as report:
        torch.compile(lambda x: hidden(x + 1) * 2, backend="stridefuse")(torch.ones(3))
        assert "1 graph break: Skip calling `torch.compiler.disable()`d function" in str(report)
    assert report.fused == {"add": 1, "mul": 1}
    with reporting() as later:
        compiled(torch.cos)(torch.ones(3))
    assert "Left to PyTorch: nothing" in str(later)
    assert report.left.total() == 1


def test_the_report_has_functions_that_never_reach_the_back_end():
    def function(x):
        for _ in range(3):
            x = x.sin() if x.sum() > 0 else x.cos()
        return x

    ours = torch.compile(function, backend="stridefuse")
    with reporting() as report:
        ours(torch.ones(3))
    assert {op for op, _ in report.left} == {"graph break", "whole function"}
    with reporting() as later:
        ours(torch.ones(3))
    assert "No op was compiled" in str(later)


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True)
def test_sizes_and_numbers_that_depend_on_values_are_fused():
    def function(x, limit):
        rows = x[x[:, 0] > limit]
        count = (x[:, 1] > limit).sum().item()
        outer = rows[:, :1] * rows[:, 1]
        return (
            (rows @ x.t()).softmax(1),
            rows.exp().sum(0),
            outer,
            rows.t() * count,
            torch.cat([rows, x]),
            torch.arange(count) + 1,
            x[:count].t() * 2,
            torch.ones(3, count // 2) + x[:3, :1],
        )

    ours = compiled(function)
    x = torch.randn(9, 4)
    with reporting() as report:
        for limit in (*x[:, 0].sort().values[[3, -1, -2, 0]], torch.tensor(-9.0)):
            assert_close(ours(x, limit), function(x, limit))
    assert {op for op, _ in report.left} == {"index", "_local_scalar_dense", "_assert_scalar"}
    assert {"mm", "_softmax", "exp", "mul", "cat", "arange"} <= set(report.fused)


@pytest.mark.parametrize(
    ("norm_first", "activation", "dynamic"), [(False, "relu", False), (True, "gelu", True)]
)
@torch.no_grad()
def test_an_encoder_layer_is_fused_in_inference(norm_first, activation, dynamic):
    layer = nn.TransformerEncoderLayer(
        16, 2, 24, activation=activation, norm_first=norm_first, batch_first=True
    ).eval()
    for parameter in layer.parameters():
        parameter.normal_(std=0.3)
    padding = torch.arange(5) >= torch.tensor([[5], [2], [0]])
    causal = nn.Transformer.generate_square_subsequent_mask(5)

    def function(x):
        return (
            layer(x),
            layer(x, src_key_padding_mask=padding),
            layer(x, causal),
            layer(x, causal < 0, padding),
        )

    x = torch.randn(5, 3, 16).transpose(0, 1)
    with reporting() as report:
        assert_close(
            compiled(function, dynamic=dynamic)(x), function(x), equal_nan=True, check_stride=True
        )
    assert report.regions == 1
    assert not report.left


def test_the_norm_of_a_constant_row():
    def function(x):
        return F.layer_norm(x, [12]), F.layer_norm(x, [2, 12]), F.group_norm(x, 1)

    x = torch.full((1, 2, 12), 123456.7)
    for result in compiled(function)(x):
        assert_close(result, torch.zeros_like(x), rtol=0, atol=1e-5)


def test_the_saved_mean_of_a_constant_row():
    x = torch.full((1, 12), 123456.7)
    weight = torch.ones(12, requires_grad=True)
    compiled(F.layer_norm)(x, [12], weight).sum().backward()
    assert not weight.grad.any()
