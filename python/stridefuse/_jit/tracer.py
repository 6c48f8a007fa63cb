"""Interprets a stretch of code without doing it.

Nothing is computed and nothing outside is changed, so it can stop at any point. It sorts each call: a
handler knows it, or it is Python code to interpret, or else it is *foreign* and may do anything.
"""

import operator
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import BuiltinMethodType, CellType, FunctionType, MethodDescriptorType, MethodType
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np

from .._bytecode.code import decoded
from .._bytecode.frame import Frame, contents
from .._bytecode.host import NULL
from .._bytecode.instructions import Pause
from .._numpy.creation import SCALAR_TYPES
from .._numpy.indexing import by_a_mask
from .._numpy.registry import Unsupported
from .._tracing.numbers import Symbol, derive, fixed, now
from . import naming, strict
from .budget import Budget, Progress
from .job import Job
from .outside import OutsideCell, Surroundings, Unread
from .recorder import Recorder
from .rounds import Rounds, is_outside_range_iterator
from .silence import SilencingTape
from .stops import Doubt, Halt, Refusal, Stop
from .things import (
    ARRAYS,
    COLLECTIONS,
    DECLINED,
    NUMBER_TYPES,
    Loop,
    Outside,
    Scalar,
    Selection,
    Transient,
    has_data,
    is_data,
    is_plain,
    is_sequence,
    leaves,
    real,
    type_of,
)

if TYPE_CHECKING:
    from .independent.trial import Trial

Handler = Callable[["Tracer", Any, list[Any], dict[str, Any]], Any]
"""It gets the function and the arguments. It returns the result, a frame that will give it, or `DECLINED`."""
_Handler = TypeVar("_Handler", bound=Handler)

HANDLERS: dict[int, Handler] = {}
"""By the `id` of a function, as a callable may have any hash, or none."""
HANDLERS_BY_TYPE: dict[type, Handler] = {}
_HANDLED: list[Any] = []
_KEEP_THE_FIRST: set[Handler] = set()

_DEEPEST_CALL = 64
_NODES_IN_A_LOOP = 200
"""A loop is cut into regions of about this size, which then repeat and share their programs."""
_MOST_VARYING = 16
_VARYING_TYPES = (SCALAR_TYPES | {int, float}) - {np.bool_}
_NO_KEYWORDS: dict[str, Any] = {}
_LONG_LOOP = "a loop that is too long to trace whole"
_BRANCH = ("branching on a traced value (`if`, `while`, `and` or `bool`)", "use `np.where`")


def handles(*functions: Any, opens_first: bool = True) -> Callable[[_Handler], _Handler]:
    """A handler gets copies of the lists and dicts from outside, with guards on all their items.

    Without `opens_first` its first argument stays an `Outside`.
    """

    def register(handler: _Handler) -> _Handler:
        _HANDLED.extend(functions)
        HANDLERS.update(dict.fromkeys(map(id, functions), handler))
        if not opens_first:
            _KEEP_THE_FIRST.add(handler)
        return handler

    return register


class OwnIterator(Transient):
    """One that runs only code that the tracer sees."""

    def __init__(
        self, items: Iterator[Any], born_at: int, before_item: Callable[[int], None]
    ) -> None:
        super().__init__(born_at)
        self.progress: Progress | None = None
        self.numbers: range | None = None
        """Its range, until it gives an item or is iterated anew. Until then only one `for` can hold it."""
        self._before_item = before_item
        self._items = items

    def __iter__(self) -> "OwnIterator":
        return self

    def __next__(self) -> Any:
        self._before_item(self.born_at)
        return next(self._items)


@dataclass(eq=False)
class Generator:
    """One that is being interpreted."""

    frame: Frame
    born_at: int
    iterator: Callable[[], Any] = lambda: None
    """A weak reference to what the code holds."""
    has_ops: bool = False


class Tracer:
    def __init__(self, job: Job, given: int, halt_at: int | None, *, keeps_plans: bool) -> None:
        self.job = job
        self.tape = SilencingTape(given)
        self.tape.before_fixing = self._before_fixing
        self.recorder = Recorder(
            self.tape.steps, job.programs, self._drop_dead_variables, keeps_plans
        )
        self.outside = Surroundings(job, self.tape, self.recorder, HANDLERS)
        self.classes = self.outside.classes
        self.frames: list[Frame] = []
        self.step = 0
        """The number of the instruction under way, among those that a stretch can end before."""
        self.budget = Budget(job, self.recorder, is_repeat=halt_at is not None)
        self.used_on_arrays: set[int | str] = set()
        """The `id` of each function that got arrays, and the name of each attribute read from one."""
        self.started_within_try = False
        self.births: dict[int, tuple[Any, int]] = {}
        """By `id`: each view of a dict, which no replay can make, with the step that made it."""
        self.rounds: dict[Outside, Rounds] = {}
        self.trial: Trial | None = None
        """Of a loop as one round, while that is under way."""
        self.dependent_loops: set[object] = set()
        """Those whose trial has failed."""
        self._unfinished: list[Generator] = []
        self._halt_at = halt_at
        self._nesting = 0
        """How many handlers wait for code that is being interpreted. No stretch ends within one."""

    def close(self) -> None:
        """Lets go of the arguments, without waiting for the collector of cycles."""
        self.recorder.close()
        self.tape.close()
        vars(self).clear()

    def _iterators(self) -> Iterator[OwnIterator]:
        """Those of the loops that are under way."""
        return (x for frame in self.frames for x in frame.stack if type(x) is OwnIterator)

    def is_in_a_long_loop(self) -> bool:
        """One that began before the stretch. See `rounds`."""
        return any(is_outside_range_iterator(x) for frame in self.frames for x in frame.stack)

    def _stop_if_too_long(self, why: str) -> None:
        """No stretch can end within a loop that it has begun, so it ends before the outermost."""
        if self.budget.is_spent(x.progress for x in self._iterators() if x.progress):
            step = min((x.born_at for x in self._iterators()), default=self.step)
            raise Stop(step, self.place, why)

    @property
    def place(self) -> str:
        """The line of the user's that is running."""
        for frame in reversed(self.frames):
            if self.job.is_users(frame.code.code.co_filename, frame.namespace):
                return frame.instruction.place
        return (
            self.frames[0].instruction.place
            if self.frames
            else naming.of_function(self.job.function)
        )

    # Running frames.

    def run(self, depth: int = 0) -> Any:
        """Until only `depth` frames are left. Returns what the last to go has returned or yielded."""
        frames = self.frames
        while True:
            frame = frames[-1]
            self.budget.instructions += 1
            if not self._nesting:
                self.step += 1
                if self.step == self._halt_at:
                    frame.index = frame.next_index
                    raise Halt
            pause = frame.step()
            if pause is None:
                continue
            frames.pop()
            if pause is Pause.NEW_GENERATOR:
                return self._start_generator(frame)
            if pause is Pause.RETURN:
                frame.variables.clear()
                del frame.stack[:-1]
            if len(frames) == depth:
                return frame.stack.pop()
            frames[-1].stack.append(frame.stack.pop())

    def run_nested(self, frame: Frame) -> Any:
        self.frames.append(frame)
        self._nesting += 1
        result = self.run(len(self.frames) - 1)
        self._nesting -= 1
        return result

    @contextmanager
    def unwinding(self) -> Iterator[None]:
        """Around nested code that may be left by an exception, after which the trace goes on."""
        depth, nesting = len(self.frames), self._nesting
        try:
            yield
        finally:
            del self.frames[depth:]
            self._nesting = nesting

    def _start_generator(self, frame: Frame) -> OwnIterator:
        self._before_any_effect()
        generator = Generator(frame, self.step)
        iterator = self.own_iterator(self._generate(generator))
        generator.iterator = weakref.ref(iterator)
        return iterator

    def _generate(self, generator: Generator) -> Iterator[Any]:
        frame = generator.frame
        self._unfinished.append(generator)
        while True:
            # It is what `yield` gives.
            frame.stack.append(None)
            cost_of_ops = self.recorder.cost
            # A variable here would keep the item alive while the generator waits.
            given = [self.run_nested(frame)]
            generator.has_ops |= self.recorder.cost > cost_of_ops
            if frame.instruction.name != "YIELD_VALUE":
                self._unfinished.remove(generator)
                return
            yield given.pop()

    def check_generators(self) -> None:
        """At the end of a stretch. Only CPython can go on with one later, or close it within `try`."""
        for generator in self._unfinished:
            if generator.iterator() is None and not generator.frame.is_within_try():
                continue
            place = generator.frame.instruction.place
            why = "a generator that is not run to its end within one fused stretch"
            if generator.has_ops and self.job.is_strict:
                raise Refusal(place, why, "make a list of its items first")
            raise Stop(generator.born_at, place, why, is_numpys=generator.has_ops)

    # Calls.

    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any] = _NO_KEYWORDS) -> Any:
        result = self.dispatch(function, args, kwargs)
        return self.run_nested(result) if type(result) is Frame else result

    def start_call(
        self, frame: Frame, function: Any, args: list[Any], kwargs: dict[str, Any]
    ) -> None:
        result = self.dispatch(function, args, kwargs)
        (self.frames if type(result) is Frame else frame.stack).append(result)

    def dispatch(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """The result, or a frame that will give it."""
        if type(function) is MethodType:
            return self.dispatch(function.__func__, [function.__self__, *args], kwargs)
        if type(function) is BuiltinMethodType and (descriptor := _descriptor_of(function)):
            return self.dispatch(descriptor, [function.__self__, *args], kwargs)

        if self.trial and (result := self.trial.call(function, args, kwargs)) is not DECLINED:
            return result

        handler = HANDLERS.get(id(function)) or HANDLERS_BY_TYPE.get(type_of(function))
        if _looks_into_a_selection(function, args, kwargs):
            return HANDLERS_BY_TYPE[Selection](self, function, args, kwargs)
        if id(function) in HANDLERS or type(function) in (np.ufunc, MethodDescriptorType):
            kept = int(handler in _KEEP_THE_FIRST)
            args = [*args[:kept], *map(self.outside.opened, args[kept:])]
            kwargs = {name: self.outside.opened(arg) for name, arg in kwargs.items()}
            if any(map(is_data, args)):
                self.used_on_arrays.add(id(function))
        result = (handler or HANDLERS_BY_TYPE[object])(self, function, args, kwargs)
        return self.foreign(function, args, kwargs) if result is DECLINED else result

    def can_interpret(self, function: Any) -> bool:
        function = real(function)
        if type(function) is not FunctionType or len(self.frames) >= _DEEPEST_CALL:
            return False
        return self.job.is_readable(function)

    def interpret(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if not self.can_interpret(function):
            return DECLINED
        if not self.job.is_strict:
            self._stop_if_too_long("more calls than are worth tracing")
        code = decoded(self.outside.attribute(function, "__code__"))
        if what := code.why_native():
            self.foreign(function, args, kwargs, Unsupported(what))
        variables = self._bind(FunctionType(code.binder, {}), function, args, kwargs)
        if variables is None:
            return DECLINED
        variables += [NULL] * (code.first_free - len(variables))
        variables += self.outside.closure_of(function)
        frame = Frame(self, code, self.outside.globals_of(function), variables)
        return self.run_nested(frame) if code.is_generator else frame

    def _bind(
        self, binder: FunctionType, function: Any, args: list[Any], kwargs: dict[str, Any]
    ) -> list[Any] | None:
        """The values of the parameters. The defaults are read only if they are needed."""
        for needs_defaults in (False, True):
            if needs_defaults:
                defaults = self.outside.attribute(function, "__defaults__")
                keyword_defaults = self.outside.attribute(function, "__kwdefaults__")
                binder.__defaults__ = defaults and tuple(self.listed(defaults))
                binder.__kwdefaults__ = keyword_defaults and self.as_dict(keyword_defaults)
            try:
                return binder(*args, **kwargs)  # type: ignore[no-any-return]
            except TypeError:
                continue
        return None

    def pure(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Calls a function that has no effect, on plain arguments."""
        has_symbols = any(type(leaf) is Symbol for leaf in leaves([args, kwargs]))
        if has_symbols and not kwargs and NUMBER_TYPES.issuperset(map(type, args)):
            result = derive(function, *args)
            if type(now(result)) in NUMBER_TYPES:
                return result
        result = function(*fixed(list(args)), **fixed(kwargs))
        # `fixed` has copied any lists and dicts, and the recorder would not know an array.
        if _holds_a_list_or_a_dict(result) or has_data(result):
            self.stop(naming.of_function(function))
        if isinstance(result, str | bytes) and _has_numpy_scalars([args, kwargs]):
            steps = self.tape.steps
            steps.check_equals(steps.call(np.get_printoptions, []), np.get_printoptions())
        return result

    # What ends a stretch.

    def stop(self, why: str, **options: Any) -> NoReturn:
        """The `options` are those of `Stop`."""
        if self._nesting and self.job.is_strict:
            self.refuse(Unsupported(f"{why} within a generator, a property or an operator"))
        raise Stop(self.step, self.place, why, **options)

    def refuse(self, why: Unsupported) -> NoReturn:
        raise Refusal(self.place, why.what, why.advice)

    def give_up(self, selection: Selection) -> NoReturn:
        """Its elements are needed side by side, so NumPy has to do the indexing that made it."""
        why = by_a_mask()
        if self.job.is_strict:
            raise Refusal(selection.place, why.what, why.advice)
        raise Stop(selection.born_at, selection.place, why.what, is_numpys=True)

    def foreign(
        self, function: Any, args: list[Any], kwargs: dict[str, Any], why: Unsupported | None = None
    ) -> NoReturn:
        if isinstance(why, Doubt):
            is_certain = not self.job.is_strict and not any(
                map(_may_change, leaves([args, kwargs]))
            )
            raise Stop(self.step, self.place, why.what, is_numpys=True, is_certain=is_certain)
        is_numpys = why is not None or strict.takes_arrays(function, args, kwargs)
        why = why or Unsupported(naming.of_call(function, args))
        if is_numpys and self.job.is_strict:
            self.refuse(why)
        self.stop(why.what, is_numpys=is_numpys or self._nesting > 0)

    def before_effect(self, what: str) -> NoReturn:
        if what.startswith("the instruction") and self.job.is_strict:
            self.refuse(Unsupported(what))
        self.stop(what)

    def _before_any_effect(self) -> None:
        """Even on what the stretch has made."""
        if self.trial:
            self.trial.refuse()

    def before_change(self, container: Any) -> None:
        """Of a list, a dict or a set. One that the stretch has made may be changed."""
        if self.outside.source_of(container) is not None:
            self.stop(f"a change to a {type_of(container).__name__}")

    def before_loop(self) -> None:
        if not (self._nesting and self.job.is_strict):
            self._stop_if_too_long(_LONG_LOOP)
        if not self.trial:
            self.flush_between_rounds()

    def flush_between_rounds(self) -> None:
        # The next round is likely to read across such a write, and would be cut in mid-expression there.
        if len(self.recorder.trace) > _NODES_IN_A_LOOP or self.recorder.has_partial_writes():
            self.recorder.flush()

    def _before_fixing(self, value: Any) -> None:
        where = self._site()
        if not self.job.is_strict and self.job.keeps_changing((where, self.step), value):
            self.stop("a number or a string that is another each time")

    def is_within_try(self) -> bool:
        """Now, or at the start of the stretch, which is where an error of its replay is raised."""
        return self.started_within_try or any(frame.is_within_try() for frame in self.frames)

    # The interpreter's other questions.

    def load_variable(self, frame: Frame, slot: int) -> Any:
        value = frame.variables[slot]
        if type(value) is Unread:
            value = frame.variables[slot] = self.outside.adopt_unread(value)
        return value

    def load_global(self, frame: Frame, name: str) -> Any:
        return self.outside.global_of(frame, name)

    def load_cell(self, cell: CellType, name: str) -> Any:
        inner = contents(cell)
        return self.outside.contents_of(inner, name) if type(inner) is OutsideCell else inner

    def store_cell(self, cell: CellType, value: Any, name: str) -> None:
        self._before_any_effect()
        if type(contents(cell)) is OutsideCell:
            self.stop(f"a change to the variable `{name}`, which other functions share")
        cell.cell_contents = value

    def truth(self, thing: Any) -> bool:
        if type(thing) is bool:
            return thing
        if is_data(thing) or type(thing) is Selection:
            self.foreign(bool, [thing], {}, Unsupported(*_BRANCH))
        if type(thing) in COLLECTIONS or is_plain(thing):
            return bool(thing)
        kind = type_of(thing)
        if kind in COLLECTIONS:
            return bool(self.outside.read(bool, [thing], "bool"))
        if self.classes.has(kind, "__bool__") or self.classes.has(kind, "__len__"):
            self.foreign(bool, [thing], {})
        return True

    def is_same(self, a: Any, b: Any) -> bool:
        if a is b or type_of(a) is not type_of(b):
            return a is b
        if type_of(a) in (bool, np.bool_) and Scalar not in (type(a), type(b)):
            return fixed(a) is fixed(b)
        sources = [self.outside.source_of(thing) for thing in (a, b)]
        if all(source is not None for source in sources):
            return bool(self.outside.read(operator.is_, [a, b], "is"))
        if type(a) is Scalar or (is_plain(real(a)) and type_of(a) not in (list, dict, set)):
            self.stop("`is` on two values")
        return False

    def can_iterate(self, thing: Any) -> bool:
        """Without foreign code."""
        if type(thing) in ARRAYS:
            return bool(thing.ndim)
        return type(thing) in COLLECTIONS or is_sequence(thing) or type(thing) is OwnIterator

    def own_iterator(self, items: Iterator[Any]) -> OwnIterator:
        return OwnIterator(items, self.step, self._before_item)

    def _before_item(self, born_at: int) -> None:
        """A function such as `list` or `sum` loops with no jump."""
        if born_at < self.step:
            self._before_any_effect()
        self.budget.instructions += 1
        if not self.job.is_strict:
            self._stop_if_too_long(_LONG_LOOP)

    def iterate(self, iterable: Any) -> Any:
        iterable = self.outside.opened(iterable)
        if not self.can_iterate(iterable):
            self.foreign(iter, [iterable], {})
        if type(iterable) is OwnIterator:
            iterable.numbers = None
            return iterable
        if type(iterable) in ARRAYS:
            rows = range(len(iterable))
            iterator = self.own_iterator(
                self.call(operator.getitem, [iterable, row]) for row in rows
            )
        else:
            iterator = self.own_iterator(iter(iterable))
        # A range may be too long for `len`.
        if type(iterable) is not range or not iterable[sys.maxsize :]:
            iterator.progress = Progress(len(iterable), self.budget.cost)
            iterator.numbers = iterable if type(iterable) is range else None
        return iterator

    def advance(self, iterator: Any) -> Any:
        if is_outside_range_iterator(iterator):
            return self._next_round(iterator)
        if type(iterator) is Loop and self.trial:
            return self.trial.end_round(iterator)
        if type(iterator) is not OwnIterator:
            self.stop(f"a loop over a {type_of(iterator).__name__}")
        if self._traces_as_one_round(iterator):
            return NULL
        item = next(iterator, NULL)
        if iterator.progress:
            iterator.progress.begun += 1
        return item

    def _traces_as_one_round(self, iterator: OwnIterator) -> bool:
        numbers, iterator.numbers = iterator.numbers, None
        if numbers is None or (self._nesting and not self.trial) or self.is_within_try():
            return False
        loop = Loop(numbers, len(self.trial.loops) if self.trial else 0)
        return bool(HANDLERS_BY_TYPE[Loop](self, loop, [iterator], {}))

    def _next_round(self, iterator: Outside) -> Any:
        if self.budget.has_enough_rounds() or self._nesting or self.is_within_try():
            self.stop(_LONG_LOOP)
        if iterator not in self.rounds:
            self.rounds[iterator] = Rounds(self.tape, iterator)
        return self.rounds[iterator].take()

    def listed(self, iterable: Any) -> list[Any]:
        return list(self.iterate(iterable))

    def as_dict(self, mapping: Any) -> dict[Any, Any]:
        mapping = self.outside.opened(mapping)
        return mapping if type(mapping) is dict else self.foreign(dict, [mapping], {})

    def as_key(self, thing: Any) -> Any:
        thing = self.outside.opened(thing)
        return fixed(thing) if is_plain(thing) else self.foreign(hash, [thing], {})

    # For the recorder.

    def _drop_dead_variables(self) -> None:
        """An array that only dead variables hold need not be computed."""
        for frame in self.frames:
            for slot, value in enumerate(frame.variables):
                array = value.array if type(value) is Scalar else value
                is_pending = type(array) is np.ndarray and self.recorder.is_unfilled(array)
                if is_pending and not frame.code.is_live(slot, frame.index):
                    frame.variables[slot] = None

    def _site(self) -> object:
        instruction = self.frames[-1].instruction if self.frames else None
        call = self.trial.recorded_calls if self.trial and self.trial.is_recording else 0
        return instruction and (instruction.place, instruction.offset, call)

    def note_view(self, key: Any) -> None:
        self.budget.moves_through_arrays |= self.job.varies((self._site(), "view"), repr(key))

    def varying(self) -> Callable[[Any], Any]:
        """A function for the operands of this instruction, in their order.

        It gives a symbol for a number that has been another here before, as a loop's index has.
        """
        site = self._site()
        ordinals = iter(range(_MOST_VARYING))

        def vary(thing: Any) -> Any:
            if type(thing) not in _VARYING_TYPES or (ordinal := next(ordinals, None)) is None:
                return thing
            return Symbol(thing) if self.job.varies((site, ordinal), thing) else thing

        return vary


def _looks_into_a_selection(function: Any, args: list[Any], kwargs: dict[str, Any]) -> bool:
    """A function in Python only binds it to a parameter."""
    has_selection = Selection in map(type, args) or Selection in map(type, kwargs.values())
    return has_selection and type(real(function)) is not FunctionType


def _may_change(thing: Any) -> bool:
    """Whether it is a number that no guard has pinned."""
    return type(thing) is Symbol and thing.tape is not None


def _has_numpy_scalars(things: Any) -> bool:
    return any(isinstance(real(leaf), np.generic) for leaf in leaves(things))


def _holds_a_list_or_a_dict(thing: Any) -> bool:
    if type(thing) is not dict and not is_sequence(thing):
        return False
    items = thing.values() if type(thing) is dict else thing
    return any(type(item) in (list, dict) or _holds_a_list_or_a_dict(item) for item in items)


def _descriptor_of(method: BuiltinMethodType) -> Any:
    """For a bound method of a built-in type, the type's own."""
    owner = method.__self__
    descriptor = getattr(type(owner), method.__name__, None)
    is_its = type(descriptor) is MethodDescriptorType and descriptor.__get__(owner) == method
    return descriptor if is_its else None
