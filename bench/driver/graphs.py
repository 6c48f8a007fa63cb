"""The graphs of the probes, as text."""

from collections.abc import Callable

Size = int | str


def rope(heads: int, tokens: Size, size: int) -> str:
    return f"""x = input f32[1, {heads}, {tokens}, {size}]
        cos = input f32[{tokens}, {size // 2}]
        sin = input f32[{tokens}, {size // 2}]
        y = rope(x, cos, sin, pairing=half)
        output y"""


def softmax(rows: Size, columns: Size) -> str:
    return f"""x = input f32[{rows}, {columns}]
        y = softmax(x, axis=-1)
        output y"""


def rms_norm(rows: Size, columns: Size) -> str:
    return f"""x = input bf16[{rows}, {columns}]
        weight = input bf16[{columns}]
        y = rms_norm(x, weight, eps=1e-5)
        output y"""


def swiglu(rows: Size, columns: Size) -> str:
    return f"""gate = input bf16[{rows}, {columns}]
        up = input bf16[{rows}, {columns}]
        active = silu(gate)
        y = mul(active, up)
        output y"""


def transpose(rows: Size, columns: Size) -> str:
    return f"""a = input f32[{columns}, {rows}]
        b = input f32[{rows}, {columns}]
        turned = permute(a, axes=[1, 0])
        y = add(turned, b)
        output y"""


def cache_store(rotated: bool) -> str:
    """Writes keys into a cache at an offset that each call gives."""
    return f"""k = input f32[n, 2, 64]
        positions = input i32[n, 1]
        at = input i64[]
        cache = input f16[64, 2, 64]
        keys = {"rope_at(k, positions, pairing=half)" if rotated else "k"}
        narrow = cast(keys, to=f16)
        store(cache, narrow, axis=0, offset=at)"""


def chain(nodes: int) -> str:
    """Arithmetic in which each op reads the last one."""
    ops = ("mul", "add", "mul", "sub")
    steps = (f"v{i + 1} = {ops[i % 4]}(v{i}, v0)" for i in range(nodes))
    return "\n".join(["v0 = input f32[64]", *steps, f"output v{nodes}"])


def layers(nodes: int) -> str:
    """Norms, activations and residuals, three ops a layer."""
    lines = ["v0 = input f32[4, 64]", "weight = input f32[64]"]
    for i in range(nodes // 3):
        lines += [f"n{i} = rms_norm(v{i}, weight)", f"s{i} = silu(n{i})"]
        lines += [f"v{i + 1} = add(v{i}, s{i})"]
    return "\n".join([*lines, f"output v{nodes // 3}"])


def sized(graph: Callable[..., str], *shapes: tuple[int, ...]) -> dict[str, str]:
    return {"×".join(map(str, shape)): graph(*shape) for shape in shapes}
