"""The back end of `torch.compile(model, backend="stridefuse")`.

>>> import torch
>>> with reporting() as report:
...     y = torch.compile(lambda x: (x * 2).relu().sort().values, backend="stridefuse")(torch.ones(3))
>>> report.fused["mul"], [op for op, why in report.left]
(1, ['sort'])
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd

from .._errors import BadValueError
from ._changing_floats import round_as_eager
from ._decompositions import decompositions
from ._freezing import constant_inputs
from ._partition import partition
from ._report import Report, reporting
from ._saved import forward_and_backward
from ._writes import Writes

__all__ = ["Report", "backend", "reporting"]


def backend(
    module: Any,
    example_inputs: Sequence[Any],
    *,
    options: dict[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """PyTorch finds this through an entry point. Its modes are Inductor's, and change nothing here.

    `options={"products": "none"}` leaves matrix products, convolutions and attention to PyTorch. The default,
    `"all"`, fuses them, and `"faster"` is another name for it.

    `options={"freezing": True}` promises that parameters and buffers stay as they are. In inference, what depends
    on them alone is then computed once, and weights are packed once.
    """
    defaults = {"products": "all", "freezing": False}
    chosen = defaults | (options or {})
    is_known = chosen["products"] in ("faster", "all", "none") and chosen["freezing"] in (
        True,
        False,
    )
    if len(chosen) > len(defaults) or not is_known:
        raise BadValueError(
            'expected the options "products", as "faster", "all" or "none", and "freezing", as a bool, '
            f"found {options}"
        )
    fuses_products = chosen["products"] != "none"
    compiler = partial(_compile, fuses_products=fuses_products)
    compiled: Callable[..., Any] = aot_autograd(
        fw_compiler=compiler,
        inference_compiler=partial(compiler, is_inference=True, freezes=chosen["freezing"]),
        partition_fn=partial(forward_and_backward, fuses_products=fuses_products),
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )(module, example_inputs)
    return compiled


def _compile(
    module: Any,
    _example_inputs: Sequence[Any],
    *,
    fuses_products: bool,
    is_inference: bool = False,
    freezes: bool = False,
) -> Any:
    round_as_eager(module.graph)
    constants = constant_inputs(module.graph) if freezes else set()
    writes = Writes(module.graph, is_inference=is_inference)
    return make_boxed_func(writes.after(partition(module, fuses_products, constants).forward))
