"""NumPy's functions as ops. Importing this fills `registry.RULES`."""

from . import creation, elementwise, indexing, products, reductions, shapes, tables

__all__ = ["creation", "elementwise", "indexing", "products", "reductions", "shapes", "tables"]
