"""Convolutional nets through the torch back end, and `freezing`."""

import copy
import gc
import weakref

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch.testing import assert_close

from stridefuse.torch import _region, reporting


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled(model, **options):
    return torch.compile(model, backend="stridefuse", fullgraph=True, options=options or None)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 16, 5, 2, 2), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        )
        self.block = nn.Sequential(
            nn.Conv2d(16, 32, 3, padding=1, bias=False),
            nn.BatchNorm2d(32),
            nn.SiLU(),
            nn.Conv2d(32, 32, 3, padding=2, dilation=2, groups=32),
            nn.Conv2d(32, 16, 1),
        )
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10))

    def forward(self, x):
        x = self.stem(x)
        return self.head((x + self.block(x)).relu())


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@torch.no_grad()
def test_a_net_is_one_region_with_the_same_bits_in_any_form(memory_format):
    model = Net().eval()
    x = torch.randn(3, 3, 30, 26)
    with reporting() as report:
        plain = compiled(model)(x)
    assert (report.regions, report.left) == (1, {})
    assert_close(plain, model(x))
    frozen = compiled(model.to(memory_format=memory_format), freezing=True)
    assert torch.equal(frozen(x.contiguous(memory_format=memory_format)), plain)
    assert torch.equal(frozen(x[1:]), plain[1:])


@pytest.mark.parametrize("dynamic", [False, True])
def test_training_gives_eagers_losses_and_statistics(dynamic):
    ours = Net()
    theirs = copy.deepcopy(ours)
    x = torch.randn(4, 3, 22, 22)
    labels = torch.randint(10, (4,))

    def train(model):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
        for _ in range(3):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x), labels)
            loss.backward()
            optimizer.step()
            yield loss.detach()

    with reporting() as report:
        function = torch.compile(ours, backend="stridefuse", fullgraph=True, dynamic=dynamic)
        assert_close(list(train(function)), list(train(theirs)))
    assert_close(ours.state_dict(), theirs.state_dict())
    assert (report.regions, report.left) == (2, {})


def two_layers(x, first, second):
    hidden = torch.conv2d(x, first, padding=1).relu()
    return torch.conv2d(hidden, second, padding=1).tanh()


def layer_inputs(batch=2):
    shapes = [(batch, 3, 6, 5), (8, 3, 3, 3), (9, 8, 3, 3)]
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def gradients_of(function, inputs):
    return torch.autograd.grad(function(*inputs).square().sum(), inputs)


@pytest.mark.parametrize("dynamic", [False, True])
def test_only_tensors_that_nobody_sees_are_saved_channels_last(dynamic):
    function = torch.compile(two_layers, backend="stridefuse", dynamic=dynamic)
    saved = {}

    def note(tensor):
        saved[tensor.shape] = tensor.stride()
        return tensor

    for batch in (2, 4):
        inputs = layer_inputs(batch)
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            assert_close(
                function(*inputs), two_layers(*[x.detach() for x in inputs]), check_stride=True
            )
        assert saved[batch, 8, 6, 5] == (240, 1, 40, 8)
        assert saved[batch, 9, 6, 5] == (270, 30, 5, 1)
        assert_close(
            gradients_of(function, inputs), gradients_of(two_layers, inputs), check_stride=True
        )


@pytest.mark.parametrize("norm", [nn.GroupNorm(2, 4), nn.BatchNorm1d(4), nn.LayerNorm(64)])
def test_a_norm_of_bf16_with_f32_parameters_keeps_f32_statistics(norm):
    # In 16 bits the mean would be off by a good part of the deviation.
    x = (torch.randn(3, 4, 64) + 100).bfloat16().requires_grad_()
    dy = torch.randn(3, 4, 64).bfloat16()

    def gradients(function, dtype):
        return torch.autograd.grad(function(x.to(dtype)), [x, norm.weight], dy.to(dtype))

    found = gradients(compiled(norm), torch.bfloat16)
    assert_close(found, gradients(norm, torch.float32), rtol=1e-2, atol=1e-2)


class FlatSlope(torch.autograd.Function):
    """Its backward pass takes a view that only eager's strides allow, for an op that PyTorch runs."""

    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * 2

    @staticmethod
    def backward(context, dy):
        (x,) = context.saved_tensors
        return dy * torch.special.i0(x.view(-1)).view(x.shape)


def test_a_saved_tensor_that_pytorch_reads_has_eagers_strides():
    def function(x, first, second):
        return torch.conv2d(FlatSlope.apply(torch.conv2d(x, first)), second)

    inputs = layer_inputs()
    with reporting() as report:
        assert_close(gradients_of(compiled(function), inputs), gradients_of(function, inputs))
    assert [op for op, _ in report.left] == ["i0"]


def test_pytorch_takes_a_backward_call_that_fails(monkeypatch):
    def function(x, first, second):
        return torch.conv2d(torch.conv2d(x, first).flatten(1).sin().view(2, 8, 4, 3), second)

    def fail(*_):
        raise MemoryError("none is left")

    inputs = layer_inputs()
    loss = compiled(function)(*inputs).square().sum()
    monkeypatch.setattr(_region.Region, "_run_fused", fail)
    with reporting() as report:
        found = torch.autograd.grad(loss, inputs)
    assert_close(found, gradients_of(function, inputs), check_stride=True)
    assert report.left == {("call of a region", "none is left"): 1}


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_gradients(rank, is_transposed):
    kind = getattr(nn, f"Conv{'Transpose' * is_transposed}{rank}d")
    layer = kind(6, 8, 3, stride=2, padding=1, groups=2, dtype=torch.float64)
    x = torch.randn(2, 6, *[7, 4, 5][:rank], dtype=torch.float64, requires_grad=True)

    def gradients(function):
        return torch.autograd.grad(function(x).sin().sum(), [x, *layer.parameters()])

    with reporting() as report:
        assert_close(gradients(compiled(layer)), gradients(layer))
    assert {"convolution", "convolution_backward"} <= set(report.fused)


@torch.no_grad()
def test_by_default_weights_are_never_stale():
    layer = nn.Conv2d(8, 16, 3)
    x = torch.randn(1, 8, 9, 9)
    ours = compiled(layer)
    for _ in range(4):
        assert_close(ours(x), layer(x))
        layer.weight.data.mul_(-0.5)


@torch.no_grad()
def test_freezing_follows_each_change_that_pytorch_knows_of():
    layers = [nn.Linear(32, 48), nn.Linear(32, 48)]
    frozen = [compiled(layer, freezing=True) for layer in layers]
    x = torch.randn(20, 32)
    changes = [
        lambda layer: layer.weight.mul_(2),
        lambda layer: layer.load_state_dict(nn.Linear(32, 48).state_dict()),
        lambda layer: setattr(layer, "weight", nn.Parameter(torch.randn(48, 32))),
        lambda layer: setattr(layer.weight, "data", torch.randn(48, 32)),
    ]
    for change in [*changes, lambda layer: None]:
        for ours, layer in zip(frozen, layers, strict=True):
            assert_close(ours(x), layer(x))
            change(layer)


@torch.no_grad()
def test_freezing_keeps_no_model_alive():
    layer = nn.Linear(32, 48)
    compiled(layer, freezing=True)(torch.randn(20, 32))
    weight = weakref.ref(layer.weight)
    del layer
    gc.collect()
    assert weight() is None


def test_products_of_bytes():
    a = torch.randint(-128, 128, (20, 64), dtype=torch.int8)
    b = torch.randint(-128, 128, (64, 24), dtype=torch.int8)
    with reporting() as report:
        assert torch.equal(compiled(lambda a, b: torch._int_mm(a, b))(a, b), a.int() @ b.int())
    assert "_int_mm" in report.fused
