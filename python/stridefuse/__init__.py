"""Fused CPU kernels for NumPy code and for `torch.compile`, with no C++ compiler."""

import os

from . import _native, onnx
from ._errors import Error, TraceError
from ._explanation import Explanation
from ._jit.function import Function, jit
from ._program import Graph, Program

__all__ = ["Error", "Explanation", "Function", "Graph", "Program", "TraceError", "jit", "onnx"]
__version__ = _native.VERSION

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_native.before_fork,
        after_in_parent=_native.after_fork_in_parent,
        after_in_child=_native.after_fork_in_child,
    )
