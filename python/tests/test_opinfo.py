"""The back end against eager PyTorch, on the samples that PyTorch tests its own ops with.

By default each op gets two that are fused. `STRIDEFUSE_SAMPLES=1000` takes all.
"""

import os
import random
from functools import partial

import pytest

torch = pytest.importorskip("torch")

from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

from stridefuse.torch import reporting

SAMPLES = int(os.environ.get("STRIDEFUSE_SAMPLES", "2"))
DTYPES = [torch.float32, torch.bfloat16, torch.int64, torch.uint8, torch.bool]
FUSED = """
    __getitem__ __rdiv__ __rmod__ __rpow__ __rsub__ abs acos acosh add addcdiv addcmul addmm all amax amin
    any arange argmax argmin asin asinh atan atan2 atanh baddbmm bitwise_and bitwise_not bitwise_or
    bitwise_xor bmm cat ceil clamp clamp_max clamp_min clone constant_pad_nd copysign cos cosh cumsum deg2rad
    div dot eq erf exp exp2 expm1 fill flip floor floor_divide fmax fmin fmod full full_like gather ge gt
    hypot index_select isinf isnan le lerp linalg.vector_norm log log10 log1p log2 log_softmax logaddexp
    logical_and logical_not logical_or logical_xor logsumexp lt masked_fill matmul max maximum mean min
    minimum mm mul mv native_layer_norm ne neg new_full new_ones new_zeros ones ones_like pow prod rad2deg
    reciprocal remainder repeat roll round rsqrt rsub select_scatter sgn sigmoid sign sin sinh
    slice_scatter softmax sqrt stack std sub sum tan tanh tril triu trunc var var_mean where zeros zeros_like
    bool byte float half int long cumprod index_copy
"""
LAYERS = """
    batch_norm elu embedding gelu group_norm hardsigmoid hardswish hardtanh layer_norm leaky_relu linear
    mish normalize relu rms_norm scaled_dot_product_attention silu softplus
    adaptive_avg_pool2d avg_pool1d avg_pool2d avg_pool3d conv1d conv2d conv3d conv_transpose1d conv_transpose2d
    conv_transpose3d max_pool1d max_pool2d max_pool3d upsample_bilinear upsample_nearest
"""
VIEWS = "chunk expand narrow permute reshape select split split_with_sizes squeeze t transpose unbind unsqueeze view"
NAMES = {*FUSED.split(), *VIEWS.split(), *(f"nn.functional.{name}" for name in LAYERS.split())}
OPS = [
    op
    for op in op_db
    if op.name in NAMES and not op.variant_test_name.startswith(("decimals", "complex", "without"))
]


def test_each_name_is_an_op():
    assert {op.name for op in OPS} == NAMES


def beside_a_reader(op, *args, **kwargs):
    """A view is fused only into an op that reads it."""
    result = op(*args, **kwargs)
    return tree_map_only(torch.Tensor, lambda x: (x, x * 1), result)


def assert_like_eager(found, expected, dtype):
    for ours, theirs in zip(tree_leaves(found), tree_leaves(expected), strict=True):
        # Eager rounds the steps within an op to bf16, and adds up in another order.
        is_narrow = dtype == torch.bfloat16 or theirs.dtype in (torch.bfloat16, torch.float16)
        tolerance = (2e-2 if is_narrow else 2e-5) * theirs.is_floating_point()
        torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)
        if theirs.numel() > 0:
            pairs = zip(ours.shape, ours.stride(), theirs.stride(), strict=True)
            assert all(size == 1 or a == b for size, a, b in pairs), (
                ours.stride(),
                theirs.stride(),
            )


def check(op, sample, dtype, dynamic):
    """Returns whether anything was fused."""
    # The sample's own wrapper of attention only seeds its dropout.
    is_attention = op.name.endswith("attention")
    run = torch.nn.functional.scaled_dot_product_attention if is_attention else op.get_op()
    run = partial(beside_a_reader, run) if op.name in VIEWS.split() else run
    args = (sample.input, *sample.args)
    # Batch norm updates its statistics.
    copies = tree_map_only(torch.Tensor, torch.clone, args) if "batch_norm" in op.name else args
    # Dynamo splits these into ops that each round to bf16, before any back end sees them.
    is_split = op.name in ("addcdiv", "addcmul") and dtype == torch.bfloat16
    # PyTorch spells this out in floats, where eager has a kernel in fixed point.
    is_split |= op.name.endswith("bilinear") and dtype == torch.uint8
    torch.compiler.reset()
    expected = (torch.compile(run, backend="aot_eager") if is_split else run)(
        *copies, **sample.kwargs
    )

    torch.compiler.reset()
    options = {"backend": "stridefuse", "dynamic": dynamic}
    with reporting() as report:
        found = torch.compile(lambda *args, **kwargs: run(*args, **kwargs), **options)(
            *args, **sample.kwargs
        )
    try:
        assert_like_eager(found, expected, dtype)
        # PyTorch's result would hide a failure.
        assert all(step != "call of a region" for step, _ in report.left)
    except AssertionError as error:
        error.add_note(f"{dtype}: {sample.summary()}\n{report}")
        raise
    return report.regions > 0


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.full_name)
def test_samples(op):
    rng, fused = random.Random(op.full_name), 0
    dtypes = [dtype for dtype in DTYPES if dtype in op.supported_dtypes("cpu")]
    cases = [(sample, dtype) for dtype in dtypes for sample in op.sample_inputs("cpu", dtype)]
    for sample, dtype in rng.sample(cases, len(cases)):
        if fused < SAMPLES and not sample.kwargs.get("dropout_p"):
            sample = sample.noncontiguous() if rng.random() < 0.3 else sample
            fused += check(op, sample, dtype, dynamic=rng.random() < 0.2)
    assert fused
