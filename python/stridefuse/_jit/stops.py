"""Why a trace ends before the function does. These pass through the handlers' `except Exception`."""

from dataclasses import dataclass

from .._errors import TraceError
from .._numpy.registry import Unsupported


@dataclass(eq=False)
class Stop(BaseException):
    """A step has to be done for real. The stretch is traced again, to end before it."""

    step: int
    place: str
    why: str
    is_numpys: bool = False
    """Whether the step is work on arrays."""
    is_certain: bool = True
    """Whether it would stop any call that gets there. An error may be due to this call's numbers."""


class Halt(BaseException):
    """The second trace has come to that step."""


class Doubt(Unsupported):
    """A rule has failed. NumPy is likely to raise an error of its own."""


@dataclass(eq=False)
class Refusal(BaseException):
    """With `strict`, a step that would be left to NumPy."""

    place: str
    what: str
    advice: str = ""

    def as_error(self) -> TraceError:
        advice = self.advice and f"; {self.advice}"
        return TraceError(f"{self.place}: stridefuse cannot trace {self.what}{advice}")
