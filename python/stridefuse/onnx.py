"""Runs a model from its ONNX file, with the same bits on every CPU. It needs no `onnx` package."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _dtypes, _native
from ._arrays import is_array, lend
from ._errors import BadTypeError
from ._explanation import Explanation

__all__ = ["Input", "Model", "supported_ops"]


class Input(NamedTuple):
    """What a model takes under one name."""

    dtype: Any
    """NumPy's."""
    shape: tuple[int | str, ...] | None
    """A name stands for a size that each call gives. It is None if the file does not give the rank."""


class Model:
    """The model of a path, or of a file's bytes. Several threads may call it at once.

    `threads` and `backend` are as for `Graph.compile`. `weights="q8_0"` quantizes the weights of
    products to 8 bits. One `Error` lists all the ops of the file that are not supported.
    """

    inputs: dict[str, Input]
    """Those that a call must give."""
    outputs: list[str]
    """Their names."""

    def __init__(
        self,
        file: str | os.PathLike[str] | bytes | bytearray | memoryview,
        threads: int = 0,
        backend: str = "auto",
        weights: str | None = None,
    ) -> None:
        if isinstance(file, bytes | bytearray | memoryview):
            self._native = _native.OnnxModel.from_bytes(bytes(file), backend, threads, weights)
        else:
            self._native = _native.OnnxModel.open(os.fspath(file), backend, threads, weights)
        self.inputs = {
            name: Input(_dtypes.to_numpy(dtype), None if shape is None else tuple(shape))
            for name, dtype, shape in self._native.inputs()
        }
        self.outputs = self._native.outputs()

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """A new NumPy array for each output. Lists and numbers take the dtype of their input."""
        return self._native.run(self._lend(inputs), _dtypes.to_numpy)

    def explain(self, inputs: Mapping[str, Any]) -> Explanation:
        """The plans of a call with these inputs. It runs the model to find them."""
        return Explanation(self._native.explain(self._lend(inputs)))

    def _lend(self, inputs: Mapping[str, Any]) -> list[tuple[str, Any]]:
        if not isinstance(inputs, Mapping):
            raise BadTypeError(f"expected a dict of arrays by name, found {type(inputs).__name__}")
        return [(name, lend(self._as_array(name, inputs[name]), name).memory) for name in inputs]

    def _as_array(self, name: str, given: Any) -> Any:
        if isinstance(given, np.generic):
            return np.asarray(given)
        if is_array(given):
            return given
        array = np.asarray(given)
        if name not in self.inputs:
            return array
        dtype = self.inputs[name].dtype
        if array.size > 0 and array.dtype.kind not in ("biu" if dtype.kind in "biu" else "biuf"):
            raise BadTypeError(f"input `{name}`: expected {dtype}, found {array.dtype}")
        return np.asarray(given, dtype)


def supported_ops() -> list[str]:
    """The names of the ops that a model may have."""
    return _native.onnx_ops()
