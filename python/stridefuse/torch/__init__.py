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

from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch._dynamo.backends.common import aot_autograd

from .._errors import BadValueError
from ._changing_floats import round_as_eager
from ._decompositions import decompositions
from ._partition import partition
from ._report import Report, reporting

__all__ = ["Report", "backend", "reporting"]


def backend(
    module: Any,
    example_inputs: Sequence[Any],
    *,
    options: dict[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """PyTorch finds this through an entry point. Its modes are Inductor's, and change nothing here.

    `options={"products": "none"}` leaves matrix products and attention to PyTorch. The default, `"all"`,
    fuses them, and `"faster"` is another name for it.
    """
    options = {"products": "all", **(options or {})}
    if len(options) > 1 or options["products"] not in ("faster", "all", "none"):
        raise BadValueError(
            f'expected the option "products", as "faster", "all" or "none", found {options}'
        )
    compiler = partial(_compile, options["products"] != "none")
    compiled: Callable[..., Any] = aot_autograd(
        fw_compiler=compiler,
        partition_fn=min_cut_rematerialization_partition,
        decompositions=decompositions(),
    )(module, example_inputs)
    return compiled


def _compile(fuses_products: bool, module: Any, _example_inputs: Sequence[Any]) -> Any:
    round_as_eager(module.graph)
    return make_boxed_func(partition(module, fuses_products).forward)
