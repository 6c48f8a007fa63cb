"""Small models of each kind, as PyTorch's two exporters and ONNX Runtime's tools write them."""

import warnings

import numpy as np
import pytest

torch = pytest.importorskip("torch")
onnx = pytest.importorskip("onnx")
transformers = pytest.importorskip("transformers")

from torch import nn

import stridefuse as sf

SMALL = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = transformers.BertModel(transformers.BertConfig(vocab_size=99, **SMALL))

    def forward(self, ids, mask):
        return self.inner(ids, attention_mask=mask).last_hidden_state

    axes = ({0: "batch", 1: "tokens"},) * 2

    @staticmethod
    def inputs(batch, size):
        mask = torch.ones(batch, size, dtype=torch.long)
        mask[1:, size // 2 + 1 :] = 0
        return torch.randint(99, (batch, size)), mask


class Decoder(nn.Module):
    """A Llama of one layer, with its past keys and values."""

    def __init__(self):
        super().__init__()
        sizes = SMALL | {"num_hidden_layers": 1, "num_key_value_heads": 2}
        self.inner = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=99, **sizes))

    def forward(self, ids, keys, values):
        cache = transformers.DynamicCache()
        cache.update(keys, values, 0)
        logits = self.inner(ids, past_key_values=cache).logits
        return logits, cache.layers[0].keys, cache.layers[0].values

    axes = ({0: "batch", 1: "tokens"}, {0: "batch", 2: "past"}, {0: "batch", 2: "past"})

    @staticmethod
    def inputs(batch, size):
        return torch.randint(99, (batch, size % 4 + 1)), *torch.randn(2, batch, 2, size, 16)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.Hardswish()
        )
        self.middle = nn.Sequential(
            nn.MaxPool2d(2),
            nn.Conv2d(16, 16, 5, padding=2, groups=16, padding_mode="reflect"),
            nn.GroupNorm(4, 16),
            nn.GELU(),
            nn.ConvTranspose2d(16, 8, 2, stride=2),
        )
        self.out = nn.Sequential(
            nn.Conv2d(24, 4, 1), nn.Upsample(scale_factor=1.5, mode="bilinear"), nn.Softmax(1)
        )

    def forward(self, x):
        x = self.down(x)
        return self.out(torch.cat([x, self.middle(x)], 1))

    axes = ({0: "batch"},)

    @staticmethod
    def inputs(batch, _size):
        return (torch.randn(batch, 3, 12, 20),)


class Durations(nn.Module):
    """As in a VITS voice, the length of the result depends on computed data."""

    def __init__(self):
        super().__init__()
        self.duration = nn.Linear(8, 1)
        self.decode = nn.ConvTranspose1d(8, 2, 4, stride=2)

    def forward(self, x):
        ends = (self.duration(x).abs() * 4 + 1).ceil().squeeze(-1).cumsum(1)
        frames = torch.arange(ends.max())
        weights = (frames[None, :, None] < ends[:, None, :]).float().softmax(-1)
        return self.decode((weights @ x).transpose(1, 2)), x[x > 0]

    axes = ({0: "batch", 1: "tokens"},)

    @staticmethod
    def inputs(batch, size):
        return (torch.randn(batch, size, 8),)


def export(model, path, dynamo=False, opset=17):
    names = [f"input{number}" for number in range(len(model.axes))]
    if dynamo:
        shapes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in model.axes]
        options = {"dynamic_shapes": shapes, "verbose": False}
    else:
        options = {"dynamic_axes": dict(zip(names, model.axes, strict=True))}
    example = model.inputs(2, 6)
    torch.onnx.export(
        model, example, path, input_names=names, dynamo=dynamo, opset_version=opset, **options
    )
    return path


def run(loaded, inputs):
    return list(loaded.run(dict(zip(loaded.inputs, inputs, strict=True))).values())


def largest_error(found, expected):
    expected = expected if isinstance(expected, tuple) else [expected]
    assert [each.shape for each in found] == [each.shape for each in expected]
    pairs = zip(found, (each.float().numpy() for each in expected), strict=True)
    return max(abs(ours - theirs).max() / abs(theirs).max() for ours, theirs in pairs)


@pytest.mark.parametrize(
    ("kind", "dynamo", "opset"),
    [
        (Encoder, False, 14),
        (Encoder, True, 23),
        (Decoder, False, 17),
        (Decoder, True, 18),
        (UNet, False, 11),
        (UNet, True, 21),
        (Durations, False, 13),
    ],
)
def test_a_model_follows_pytorch_at_any_size(kind, dynamo, opset, tmp_path):
    model = kind().eval()
    loaded = sf.onnx.Model(export(model, tmp_path / "model.onnx", dynamo, opset))
    for batch, size in [(2, 6), (1, 4), (3, 9), (3, 3), (2, 17), (1, 8), (2, 6)]:
        inputs = model.inputs(batch, size)
        assert largest_error(run(loaded, inputs), model(*inputs)) < 1e-5
    programs = len(loaded.explain(dict(zip(loaded.inputs, inputs, strict=True)))._plans)
    assert (programs == 1) == (kind is not Durations)


@pytest.mark.parametrize("weights", [None, "q8_0"])
def test_a_row_has_the_same_bits_alone_and_on_any_back_end(weights, tmp_path):
    model = Encoder().eval()
    path = export(model, tmp_path / "model.onnx")
    ids, mask = model.inputs(5, 20)
    (batch,) = run(sf.onnx.Model(path, weights=weights), [ids, mask])
    error = largest_error([batch], model(ids, mask))
    assert 1e-5 < error < 1e-2 if weights else error < 1e-5
    for backend, threads in [("auto", 1), ("cranelift", 3)]:
        loaded = sf.onnx.Model(path.read_bytes(), threads, backend, weights)
        np.testing.assert_array_equal(run(loaded, [ids[3:4], mask[3:4]])[0], batch[3:4])


def test_f16(tmp_path):
    model = Encoder().eval()
    inputs = model.inputs(2, 9)
    expected = model(*inputs)
    found = run(
        sf.onnx.Model(export(model.half(), tmp_path / "model.onnx", dynamo=True, opset=18)), inputs
    )
    assert found[0].dtype == np.float16
    assert largest_error(found, expected) < 3e-3


@pytest.mark.parametrize("kind", [Encoder, UNet])
@pytest.mark.parametrize("form", ["dynamic", "dynamic_unsigned", "QDQ"])
def test_quantized_files_give_what_onnx_runtime_gives(kind, form, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    from onnxruntime import quantization

    model = kind().eval()
    plain = export(model, tmp_path / "plain.onnx")
    path = tmp_path / "quantized.onnx"
    inputs = {f"input{number}": x.numpy() for number, x in enumerate(model.inputs(2, 9))}
    if form == "QDQ":
        samples = iter([inputs])
        reader = type("Reader", (), {"get_next": lambda _: next(samples, None)})()
        quantization.quantize_static(
            plain, path, reader, per_channel=True, op_types_to_quantize=["MatMul", "Conv"]
        )
    else:
        is_signed = form == "dynamic" and kind is Encoder
        dtype = quantization.QuantType.QInt8 if is_signed else quantization.QuantType.QUInt8
        quantization.quantize_dynamic(plain, path, weight_type=dtype, reduce_range=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (expected,) = onnxruntime.InferenceSession(path, options).run(None, inputs)
    (found,) = sf.onnx.Model(path).run(inputs).values()
    # A value on the edge between two steps may fall either way, and that spreads.
    assert np.median(abs(found - expected)) < 1e-4 * abs(expected).max()
    assert abs(found - expected).max() < 2e-2 * abs(expected).max()
