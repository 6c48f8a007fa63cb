"""Writes to the arguments of a compiled function."""

import pytest

torch = pytest.importorskip("torch")

from torch.nn import functional

from stridefuse.torch import reporting


def by_rows(cache, new, at):
    cache[:, :, at] = new * 2
    return cache


def by_index_copy(cache, new, at):
    cache.index_copy_(2, at, new)
    at += 1
    return cache[0]


def through_views(cache, new, at):
    cache[1, :, 3:4] = new[0]
    cache[0, :, at] = new[1]
    cache[0, 1, 5] = 7
    return cache.sum()


def adding(cache, new, at):
    cache[:, :, 5:6] += new
    cache[0, 1, 5] *= 2
    return new * 2


def swapping(cache, new, at):
    first = cache[0].clone()
    cache[0] = cache[1]
    cache[1] = first
    return new + 1


def from_each_other(cache, new, at):
    old = new.clone()
    new.copy_(cache[:, :, :1])
    cache[:, :, :1] = old
    cache.index_put_((at - 3,), new[:1].expand(1, 4, 64, 8), accumulate=True)
    cache.diagonal(0, 2, 3).mul_(2)


def attending(cache, new, at):
    cache.index_copy_(2, at, new.sin())
    cache[:, :, 9:10] = new
    return functional.scaled_dot_product_attention(new, cache, cache)


def as_a_whole(cache, new, at):
    result = cache + new
    cache.copy_(result)
    return result


FUNCTIONS = [
    by_rows,
    by_index_copy,
    through_views,
    adding,
    swapping,
    from_each_other,
    attending,
    as_a_whole,
]


def arguments():
    torch.manual_seed(0)
    return torch.rand(2, 4, 64, 8), torch.rand(2, 4, 1, 8), torch.tensor([3])


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_writes_are_eagers(function, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(function, backend="stridefuse", dynamic=dynamic, fullgraph=True)
    ours, theirs = arguments(), arguments()
    for _ in range(2):
        version = ours[0]._version
        found, expected = compiled(*ours), function(*theirs)
        torch.testing.assert_close((found, ours), (expected, theirs))
        assert ours[0]._version > version
        if expected is not None:
            assert (found.data_ptr() == ours[0].data_ptr()) == (
                expected.data_ptr() == theirs[0].data_ptr()
            )


@pytest.mark.parametrize("function", [by_rows, by_index_copy, adding])
def test_a_write_does_not_touch_the_rest(function):
    torch.compiler.reset()
    cache = torch.zeros(2, 4, 1 << 20, 8)
    _, new, at = arguments()
    compiled = torch.compile(function, backend="stridefuse")
    compiled(cache, new, at)
    with torch.profiler.profile(profile_memory=True) as profile:
        compiled(cache, new, at)
    assert max(event.cpu_memory_usage for event in profile.events()) < 1 << 16


def test_attention_on_a_static_cache_is_one_region():
    torch.compiler.reset()
    with reporting() as report, torch.no_grad():
        torch.compile(attending, backend="stridefuse")(*arguments())
    assert (report.regions, dict(report.left)) == (1, {})
