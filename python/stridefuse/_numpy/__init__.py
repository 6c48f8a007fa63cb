"""NumPy's functions as ops. Importing this fills `registry.RULES`."""

from . import creation, elementwise, indexing, reductions, shapes

__all__ = ["creation", "elementwise", "indexing", "reductions", "shapes"]
