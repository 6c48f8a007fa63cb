"""The back end of `torch.compile`, on whole functions and small models."""

import copy
import doctest
import inspect
import os
import subprocess
import sys

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch.testing import assert_close

import stridefuse.torch
from stridefuse.torch import reporting


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled(function, **options):
    return torch.compile(function, backend="stridefuse", fullgraph=True, **options)


def test_it_is_found_with_no_import_and_needs_no_compiler():
    code = """
import sys, torch
y = torch.compile(lambda x: x.relu() + 1, backend="stridefuse")(torch.tensor([-1.0, 2.0]))
assert y.tolist() == [1, 3] and "stridefuse.torch" in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, env={**os.environ, "PATH": ""})


def test_the_example_in_the_docstring():
    assert doctest.testmod(stridefuse.torch) == (0, 3)


def test_regions_are_as_large_as_they_can_be():
    def function(x):
        early, between = x.t() * 2, x.sort().values
        return (early + between.t()).softmax(0), (between.sin(), x.to(torch.complex64))

    x = torch.randn(5, 7)
    with reporting() as report:
        assert_close(compiled(function)(x), function(x), check_stride=True)
    assert (report.regions, set(report.fused)) == (1, {"mul", "add", "_softmax", "sin"})
    assert "1 sort: stridefuse has no such op" in str(report)
    assert "1 _to_copy: stridefuse has no such op for complex numbers" in str(report)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(50, 32), nn.LayerNorm(32)
        self.qkv, self.out = nn.Linear(32, 96), nn.Linear(32, 50)

    def forward(self, ids):
        x = self.embed(ids)
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 4, 8)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.out(nn.functional.gelu(x + mixed.transpose(1, 2).flatten(2)))


@pytest.mark.parametrize("products", ["all", "none"])
def test_dynamic_shapes_compile_once(products):
    model = Block().eval()
    function = compiled(model, dynamic=True, options={"products": products})
    with torch.no_grad():
        with reporting() as first:
            function(torch.randint(50, (2, 9)))
        with reporting() as later:
            for shape in [(2, 9), (3, 5), (7, 300)]:
                ids = torch.randint(50, shape)
                assert_close(function(ids), model(ids), check_stride=True)
    assert later.regions == 0
    assert first.regions == (2 if products == "none" else 1)


@pytest.mark.parametrize("dynamic", [False, True])
def test_training_follows_eager(dynamic):
    theirs = Block()
    ours, losses = copy.deepcopy(theirs), []
    sides = [(compiled(ours, dynamic=dynamic), ours), (theirs, theirs)]
    ids = torch.randint(50, (4, 11))
    with reporting() as report:
        for _ in range(5):
            for function, model in sides:
                losses.append(
                    loss := nn.functional.cross_entropy(function(ids).flatten(0, 1), ids.flatten())
                )
                model.zero_grad()
                loss.backward()
                torch.optim.SGD(model.parameters(), lr=0.5).step()
    assert_close(list(ours.parameters()), list(theirs.parameters()))
    assert losses[-2] < 0.8 * losses[0]
    assert report.fused["erf"], "the backward graph has the slope of GELU"


def test_random_ops_draw_what_eager_draws():
    def function(x):
        first = torch.rand_like(x.sort().values + 1)
        return nn.functional.dropout(x + 1, 0.5) * first - torch.rand(8)

    results = []
    for side in (function, compiled(function)):
        torch.manual_seed(1)
        results.append(side(torch.arange(8.0)))
    assert_close(*results)


def test_mutation_and_aliasing():
    def function(x, y):
        x[1:, ::2] += y[1:, :2]
        y.mul_(2)
        z = x * 3
        return z, z[0], z.t(), x.view(-1), x.clone()

    results = []
    for side in (function, compiled(function)):
        x, y = torch.arange(12.0).view(3, 4), torch.ones(4, 3).t()
        outputs = side(x, y)
        outputs[1].add_(100)
        outputs[3].neg_()
        results.append((x, y, outputs))
    assert_close(*results, check_stride=True)


def test_a_mask_that_was_never_written():
    mask = torch.full((9,), 7, dtype=torch.uint8).view(torch.bool)
    compiled(lambda mask, x: mask.copy_(x > 3))(mask, torch.arange(9))
    assert mask.tolist() == [False] * 4 + [True] * 5


def test_integer_division_and_nan():
    def function(i, x):
        quotients = (
            i // 3,
            i % -3,
            i.div(-3, rounding_mode="trunc"),
            i.fmod(3),
            i / 0,
            i // (i * i + 1),
        )
        return (
            quotients,
            x.relu(),
            x.sign(),
            x.max(0),
            x.clamp(0, 1),
            x.argmin(),
            x // 0.3,
            x.pow(0.5),
        )

    args = torch.arange(-7, 8), torch.tensor([1.5, torch.nan, -torch.inf, -0.0, torch.nan])
    assert_close(compiled(function)(*args), function(*args), equal_nan=True)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        compiled(lambda i: (i + 1) // i)(args[0])


def test_indices_count_from_the_end_only_where_they_do_in_eager():
    line = inspect.currentframe().f_lineno + 3

    def function(table, ids):
        return table[ids] + 1

    table, ids = torch.randn(5, 3), torch.tensor([-5, -1, 4])
    assert_close(compiled(function)(table, ids), function(table, ids))
    with pytest.raises(IndexError, match=f"test_torch.py:{line}: .*-6"):
        compiled(function)(table, ids - 1)
    with pytest.raises(IndexError, match="-5"):
        compiled(nn.functional.embedding)(ids, table)


def test_numbers_that_change_and_sizes_that_depend_on_values():
    def function(x, scale, start):
        kept = x[x > 0]
        return (x[start:] * scale).sum() + (kept * 2).sum() / x.shape[0]

    ours = torch.compile(function, backend="stridefuse")
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        for step in range(2, 6):
            args = torch.randn(10 + step), 0.5 * step, step
            assert_close(ours(*args), function(*args))


counts_threads = pytest.mark.skipif(
    not os.path.exists("/proc/self/task"), reason="it counts threads as Linux lists them"
)


@counts_threads
def test_it_runs_on_pytorchs_threads_and_starts_none():
    code = """
import os, torch
tasks = lambda: sorted(os.listdir("/proc/self/task"))
function = torch.compile(lambda x: x.sin().cos(), backend="stridefuse")
torch.set_num_threads(1)
x = torch.randn(1 << 22)
expected, alone = function(x), tasks()
for _ in range(5):
    function(x)
assert tasks() == alone
torch.set_num_threads(3)
before = tasks()
assert torch.equal(function(x), expected)
team = tasks()
assert len(team) == len(before) + 2
x.sin()
assert tasks() == team
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@counts_threads
def test_without_openmp_it_starts_threads_only_when_pytorch_has_several():
    code = """
import os, torch
from stridefuse.torch import _threads
_threads._openmp = lambda: None
tasks = lambda: len(os.listdir("/proc/self/task"))
function = torch.compile(lambda x: x.sin().cos(), backend="stridefuse")
torch.set_num_threads(1)
x = torch.randn(1 << 22)
expected, alone = function(x), tasks()
function(x)
assert tasks() == alone
torch.set_num_threads(3)
x.sin()
before = tasks()
assert torch.equal(function(x), expected)
assert tasks() > before
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_wrong_option():
    with pytest.raises(Exception, match='"faster", "all" or "none"'):
        compiled(torch.relu, options={"products": "some"})(torch.ones(1))
