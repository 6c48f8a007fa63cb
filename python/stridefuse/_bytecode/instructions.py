"""What each instruction does, from Python 3.11 to 3.15. The module `dis` documents them."""

import dis
import operator
import sys
from collections import defaultdict
from collections.abc import Callable
from enum import Enum, auto
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any, TypeAlias

from .. import _native
from .code import VERSION, Instruction
from .host import NULL

if TYPE_CHECKING:
    from .frame import Frame
else:
    Frame = Any


class Pause(Enum):
    """Why a frame stops running."""

    RETURN = auto()
    YIELD = auto()
    NEW_GENERATOR = auto()
    HANDOVER = auto()
    """The next instruction is one that only CPython can do."""


Operation: TypeAlias = Callable[[Frame, Instruction], Pause | None]


def _unknown(frame: Frame, step: Instruction) -> Pause:
    frame.host.before_effect(f"the instruction {step.name}")
    frame.next_index = frame.index
    return Pause.HANDOVER


OPERATIONS: dict[str, Operation] = defaultdict(lambda: _unknown)


def _does(names: str) -> Callable[[Operation], Operation]:
    def register(operation: Operation) -> Operation:
        OPERATIONS.update(dict.fromkeys(names.split(), operation))
        return operation

    return register


def _pop(frame: Frame, count: int) -> list[Any]:
    """The top of the stack, with the deepest item first."""
    start = len(frame.stack) - count
    items = frame.stack[start:]
    del frame.stack[start:]
    return items


def _apply(frame: Frame, function: Any, count: int) -> None:
    frame.stack.append(frame.host.call(function, _pop(frame, count)))


# The stack and constants.

_does("NOP RESUME EXTENDED_ARG KW_NAMES PRECALL NOT_TAKEN COPY_FREE_VARS")(lambda frame, step: None)
_does("PUSH_NULL")(lambda frame, step: frame.stack.append(NULL))
_does("COPY")(lambda frame, step: frame.stack.append(frame.stack[-step.arg]))
_does("LOAD_CONST LOAD_SMALL_INT")(lambda frame, step: frame.stack.append(step.value))
_does("LOAD_ASSERTION_ERROR")(lambda frame, step: frame.stack.append(AssertionError))
_POPS = {
    "POP_TOP": 1,
    "END_FOR": 2 if VERSION == (3, 12) else 1,
    "POP_ITER": 2 if VERSION >= (3, 15) else 1,
}


@_does(" ".join(_POPS))
def _discard(frame: Frame, step: Instruction) -> None:
    del frame.stack[-_POPS[step.name] :]


@_does("SWAP")
def _swap(frame: Frame, step: Instruction) -> None:
    stack = frame.stack
    stack[-1], stack[-step.arg] = stack[-step.arg], stack[-1]


@_does("LOAD_COMMON_CONSTANT")
def _load_common_constant(frame: Frame, step: Instruction) -> None:
    frame.stack.append(vars(dis)["_common_constants"][step.arg])


# Variables.


def _unbound(frame: Frame, slot: int) -> NameError:
    name = frame.code.variables[slot]
    where = "where it is not associated with a value"
    if slot < frame.code.first_free:
        return UnboundLocalError(f"cannot access local variable '{name}' {where}")
    return NameError(f"cannot access free variable '{name}' {where} in enclosing scope")


def _variable(frame: Frame, slot: int) -> Any:
    value = frame.host.load_variable(frame, slot)
    if value is NULL:
        raise _unbound(frame, slot)
    return value


@_does("LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_BORROW LOAD_CLOSURE")
def _load(frame: Frame, step: Instruction) -> None:
    frame.stack.append(_variable(frame, step.arg))


@_does("LOAD_FAST_AND_CLEAR")
def _load_and_clear(frame: Frame, step: Instruction) -> None:
    frame.stack.append(frame.variables[step.arg])
    frame.variables[step.arg] = NULL


@_does("STORE_FAST")
def _store(frame: Frame, step: Instruction) -> None:
    frame.variables[step.arg] = frame.stack.pop()


@_does("LOAD_FAST_LOAD_FAST LOAD_FAST_BORROW_LOAD_FAST_BORROW")
def _load_two(frame: Frame, step: Instruction) -> None:
    frame.stack += [_variable(frame, slot) for slot in divmod(step.arg, 16)]


@_does("STORE_FAST_LOAD_FAST")
def _store_and_load(frame: Frame, step: Instruction) -> None:
    stored, loaded = divmod(step.arg, 16)
    frame.variables[stored] = frame.stack.pop()
    frame.stack.append(_variable(frame, loaded))


@_does("STORE_FAST_STORE_FAST")
def _store_two(frame: Frame, step: Instruction) -> None:
    for slot in divmod(step.arg, 16):
        frame.variables[slot] = frame.stack.pop()


@_does("DELETE_FAST")
def _delete(frame: Frame, step: Instruction) -> None:
    _variable(frame, step.arg)
    frame.variables[step.arg] = NULL


@_does("MAKE_CELL")
def _make_cell(frame: Frame, step: Instruction) -> None:
    value = frame.host.load_variable(frame, step.arg)
    frame.variables[step.arg] = CellType() if value is NULL else CellType(value)


@_does("LOAD_DEREF")
def _load_cell(frame: Frame, step: Instruction) -> None:
    value = frame.host.load_cell(_variable(frame, step.arg), step.value)
    if value is NULL:
        raise _unbound(frame, step.arg)
    frame.stack.append(value)


@_does("STORE_DEREF")
def _store_cell(frame: Frame, step: Instruction) -> None:
    frame.host.store_cell(_variable(frame, step.arg), frame.stack.pop(), step.value)


def _push_callable(frame: Frame, function: Any) -> None:
    """It takes two places on the stack. The other is for `self`, which a bound method has already."""
    frame.stack += [function, NULL] if VERSION >= (3, 13) else [NULL, function]


def _push(frame: Frame, value: Any, is_called: object) -> None:
    if is_called:
        _push_callable(frame, value)
    else:
        frame.stack.append(value)


@_does("LOAD_GLOBAL")
def _load_global(frame: Frame, step: Instruction) -> None:
    _push(frame, frame.host.load_global(frame, step.value), step.arg & 1)


@_does("STORE_GLOBAL")
def _store_global(frame: Frame, step: Instruction) -> None:
    frame.host.before_effect(f"a change to the global `{step.value}`")
    frame.namespace[step.value] = frame.stack.pop()


@_does("IMPORT_NAME")
def _import(frame: Frame, step: Instruction) -> None:
    level, names = _pop(frame, 2)
    module = frame.host.call(__import__, [step.value, frame.namespace, None, names, level])
    frame.stack.append(module)


@_does("IMPORT_FROM")
def _import_from(frame: Frame, step: Instruction) -> Pause | None:
    if step.value not in getattr(frame.stack[-1], "__dict__", ()):
        return _unknown(frame, step)
    frame.stack.append(frame.host.call(getattr, [frame.stack[-1], step.value]))
    return None


# Attributes and items.


@_does("LOAD_ATTR LOAD_METHOD")
def _load_attribute(frame: Frame, step: Instruction) -> None:
    is_called = step.arg & 1 if VERSION >= (3, 12) else step.name == "LOAD_METHOD"
    _push(frame, frame.host.call(getattr, [frame.stack.pop(), step.value]), is_called)


@_does("LOAD_SUPER_ATTR")
def _load_super_attribute(frame: Frame, step: Instruction) -> None:
    function, *args = _pop(frame, 3)
    proxy = frame.host.call(function, args if step.arg & 2 or function is super else [])
    _push(frame, frame.host.call(getattr, [proxy, step.value]), step.arg & 1)


@_does("STORE_ATTR")
def _store_attribute(frame: Frame, step: Instruction) -> None:
    frame.host.call(setattr, [frame.stack.pop(), step.value, frame.stack.pop()])


@_does("DELETE_ATTR")
def _delete_attribute(frame: Frame, step: Instruction) -> None:
    frame.host.call(delattr, [frame.stack.pop(), step.value])


@_does("BINARY_SLICE")
def _load_slice(frame: Frame, step: Instruction) -> None:
    frame.stack.append(slice(*_pop(frame, 2)))
    _apply(frame, operator.getitem, 2)


@_does("STORE_SUBSCR")
def _store_item(frame: Frame, step: Instruction) -> None:
    frame.host.call(operator.setitem, [*_pop(frame, 2), frame.stack.pop()])


@_does("STORE_SLICE")
def _store_slice(frame: Frame, step: Instruction) -> None:
    frame.stack.append(slice(*_pop(frame, 2)))
    _store_item(frame, step)


@_does("DELETE_SUBSCR")
def _delete_item(frame: Frame, step: Instruction) -> None:
    frame.host.call(operator.delitem, _pop(frame, 2))


# Operators.

_ARITHMETIC = ["add", "and", "floordiv", "lshift", "matmul", "mul", "mod"]
_ARITHMETIC += ["or", "pow", "rshift", "sub", "truediv", "xor"]
_BINARY = [
    *(getattr(operator, f"__{name}__") for name in _ARITHMETIC),
    *(getattr(operator, f"__i{name}__") for name in _ARITHMETIC),
    operator.getitem,
]
"""In the order of `BINARY_OP`'s argument."""
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
}
_does("BINARY_OP")(lambda frame, step: _apply(frame, _BINARY[step.arg], 2))
_does("BINARY_SUBSCR")(lambda frame, step: _apply(frame, operator.getitem, 2))
_does("UNARY_NEGATIVE")(lambda frame, step: _apply(frame, operator.neg, 1))
_does("UNARY_POSITIVE")(lambda frame, step: _apply(frame, operator.pos, 1))
_does("UNARY_INVERT")(lambda frame, step: _apply(frame, operator.invert, 1))
_does("UNARY_NOT")(lambda frame, step: frame.stack.append(not frame.host.truth(frame.stack.pop())))


@_does("TO_BOOL")
def _to_bool(frame: Frame, step: Instruction) -> None:
    frame.stack.append(frame.host.truth(frame.stack.pop()))


@_does("COMPARE_OP")
def _compare(frame: Frame, step: Instruction) -> None:
    _apply(frame, _COMPARISONS[step.value], 2)
    if VERSION >= (3, 13) and step.arg & 16:
        _to_bool(frame, step)


@_does("IS_OP")
def _is(frame: Frame, step: Instruction) -> None:
    frame.stack.append(frame.host.is_same(*_pop(frame, 2)) != bool(step.arg))


@_does("CONTAINS_OP")
def _contains(frame: Frame, step: Instruction) -> None:
    found = frame.host.call(operator.contains, _pop(frame, 2)[::-1])
    frame.stack.append(frame.host.truth(found) != bool(step.arg))


@_does("CALL_INTRINSIC_1")
def _intrinsic(frame: Frame, step: Instruction) -> Pause | None:
    match vars(dis)["_intrinsic_1_descs"][step.arg]:
        case "INTRINSIC_UNARY_POSITIVE":
            _apply(frame, operator.pos, 1)
        case "INTRINSIC_LIST_TO_TUPLE":
            _list_to_tuple(frame, step)
        case _:
            return _unknown(frame, step)
    return None


# Containers and strings.

_does("BUILD_TUPLE")(lambda frame, step: frame.stack.append(tuple(_pop(frame, step.arg))))
_does("BUILD_LIST")(lambda frame, step: frame.stack.append(_pop(frame, step.arg)))
_does("BUILD_SLICE")(lambda frame, step: frame.stack.append(slice(*_pop(frame, step.arg))))


@_does("BUILD_STRING")
def _build_string(frame: Frame, step: Instruction) -> None:
    parts = map(frame.host.as_key, _pop(frame, step.arg))
    frame.stack.append("".join(parts))


@_does("LIST_TO_TUPLE")
def _list_to_tuple(frame: Frame, step: Instruction) -> None:
    frame.stack.append(tuple(frame.host.listed(frame.stack.pop())))


@_does("BUILD_SET")
def _build_set(frame: Frame, step: Instruction) -> None:
    frame.stack.append(set(map(frame.host.as_key, _pop(frame, step.arg))))


@_does("BUILD_MAP")
def _build_map(frame: Frame, step: Instruction) -> None:
    items = _pop(frame, 2 * step.arg)
    frame.stack.append(dict(zip(map(frame.host.as_key, items[::2]), items[1::2], strict=True)))


@_does("BUILD_CONST_KEY_MAP")
def _build_map_of_constant_keys(frame: Frame, step: Instruction) -> None:
    *values, keys = _pop(frame, step.arg + 1)
    frame.stack.append(dict(zip(keys, values, strict=True)))


_ADDITIONS = {
    "LIST_APPEND": list.append,
    "LIST_EXTEND": list.extend,
    "SET_ADD": set.add,
    "SET_UPDATE": set.update,
    "MAP_ADD": operator.setitem,
}


@_does(" ".join(_ADDITIONS))
def _add_to_container(frame: Frame, step: Instruction) -> None:
    items = _pop(frame, 2 if step.name == "MAP_ADD" else 1)
    frame.host.call(_ADDITIONS[step.name], [frame.stack[-step.arg], *items])


@_does("DICT_UPDATE DICT_MERGE")
def _dict_update(frame: Frame, step: Instruction) -> None:
    entries = frame.host.as_dict(frame.stack.pop())
    target = frame.stack[-step.arg]
    if step.name == "DICT_MERGE" and (repeated := entries.keys() & frame.host.as_dict(target)):
        raise TypeError(f"got multiple values for keyword argument {repeated.pop()!r}")
    frame.host.call(dict.update, [target, entries])


@_does("UNPACK_SEQUENCE")
def _unpack(frame: Frame, step: Instruction) -> None:
    iterator = frame.host.iterate(frame.stack.pop())
    items: list[Any] = []
    while (item := frame.host.advance(iterator)) is not NULL:
        if len(items) == step.arg:
            raise ValueError(f"too many values to unpack (expected {step.arg})")
        items.append(item)
    if len(items) < step.arg:
        raise ValueError(f"not enough values to unpack (expected {step.arg}, got {len(items)})")
    frame.stack += items[::-1]


@_does("UNPACK_EX")
def _unpack_with_a_star(frame: Frame, step: Instruction) -> None:
    after, before = divmod(step.arg, 256)
    items = frame.host.listed(frame.stack.pop())
    if len(items) < before + after:
        expected = f"expected at least {before + after}, got {len(items)}"
        raise ValueError(f"not enough values to unpack ({expected})")
    end = len(items) - after
    frame.stack += [*items[:before], items[before:end], *items[end:]][::-1]


_CONVERSIONS = [None, str, repr, ascii]
_does("CONVERT_VALUE")(lambda frame, step: _apply(frame, _CONVERSIONS[step.arg], 1))
_does("FORMAT_SIMPLE")(lambda frame, step: _apply(frame, format, 1))
_does("FORMAT_WITH_SPEC")(lambda frame, step: _apply(frame, format, 2))


@_does("FORMAT_VALUE")
def _format(frame: Frame, step: Instruction) -> None:
    specification = frame.stack.pop() if step.arg & 4 else ""
    if step.arg & 3:
        _apply(frame, _CONVERSIONS[step.arg & 3], 1)
    frame.stack.append(specification)
    _apply(frame, format, 2)


# Jumps and loops.


@_does("JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT")
def _jump(frame: Frame, step: Instruction) -> None:
    if step.value <= frame.index:
        frame.host.before_loop()
    frame.next_index = step.value


def _jumps_if(condition: str, holds: Callable[[Frame, Any], bool]) -> None:
    @_does(" ".join(f"POP_JUMP{way}_IF_{condition}" for way in ("", "_FORWARD", "_BACKWARD")))
    def jump(frame: Frame, step: Instruction) -> None:
        if holds(frame, frame.stack.pop()):
            _jump(frame, step)


_jumps_if("TRUE", lambda frame, thing: frame.host.truth(thing))
_jumps_if("FALSE", lambda frame, thing: not frame.host.truth(thing))
_jumps_if("NONE", lambda frame, thing: thing is None)
_jumps_if("NOT_NONE", lambda frame, thing: thing is not None)


@_does("JUMP_IF_TRUE_OR_POP JUMP_IF_FALSE_OR_POP")
def _jump_or_pop(frame: Frame, step: Instruction) -> None:
    if frame.host.truth(frame.stack[-1]) == (step.name == "JUMP_IF_TRUE_OR_POP"):
        frame.next_index = step.value
    else:
        frame.stack.pop()


_ITERATOR_PLACES = 2 if VERSION >= (3, 15) else 1
"""From 3.15 on an index lies above an iterator, which is `NULL` unless a sequence stands in for one."""


@_does("GET_ITER GET_YIELD_FROM_ITER")
def _get_iterator(frame: Frame, step: Instruction) -> None:
    frame.stack += [frame.host.iterate(frame.stack.pop()), NULL][:_ITERATOR_PLACES]


@_does("FOR_ITER")
def _for(frame: Frame, step: Instruction) -> None:
    item = frame.host.advance(frame.stack[-_ITERATOR_PLACES])
    if item is not NULL:
        frame.stack.append(item)
        return
    frame.next_index = step.value
    if VERSION == (3, 11):
        frame.stack.pop()
    else:
        # `END_FOR` pops it.
        frame.stack.append(None)


@_does("SEND")
def _yield_from(frame: Frame, step: Instruction) -> Pause | None:
    """Only `None` is ever sent, so it is a loop. The host does not tell what an iterator returns."""
    after = frame.code.instructions[step.value + (VERSION >= (3, 12))]
    if after.name != "POP_TOP":
        return _unknown(frame, step)
    item = frame.host.advance(frame.stack[-1 - _ITERATOR_PLACES])
    if item is not NULL:
        frame.stack[-1] = item
        return None
    frame.next_index = step.value
    if VERSION == (3, 11):
        _end_yield_from(frame, step)
    return None


@_does("END_SEND")
def _end_yield_from(frame: Frame, step: Instruction) -> None:
    del frame.stack[-1 - _ITERATOR_PLACES : -1]


# Patterns.

_SEQUENCE_FLAG = 1 << 5
"""CPython's `Py_TPFLAGS_SEQUENCE`."""


@_does("MATCH_SEQUENCE")
def _match_sequence(frame: Frame, step: Instruction) -> None:
    kind = frame.host.call(type, [frame.stack[-1]])
    frame.stack.append(bool(kind.__flags__ & _SEQUENCE_FLAG))


@_does("GET_LEN")
def _get_length(frame: Frame, step: Instruction) -> None:
    frame.stack.append(frame.host.call(len, [frame.stack[-1]]))


# Calls and functions.


def _arguments_of_super(frame: Frame) -> list[Any]:
    """Those that `super()` finds in its caller's frame."""
    names = frame.code.variables
    instance = _variable(frame, 0)
    if names[0] in frame.code.code.co_cellvars:
        instance = frame.host.load_cell(instance, names[0])
    return [frame.host.load_cell(_variable(frame, names.index("__class__")), "__class__"), instance]


@_does("CALL CALL_KW")
def _call(frame: Frame, step: Instruction) -> None:
    keywords = frame.stack.pop() if step.name == "CALL_KW" else step.value
    kwargs = dict(zip(keywords, _pop(frame, len(keywords)), strict=True))
    args = [arg for arg in _pop(frame, step.arg - len(keywords) + 2) if arg is not NULL]
    function = args.pop(0)
    if function is super and not args and "__class__" in frame.code.code.co_freevars:
        args = _arguments_of_super(frame)
    frame.host.start_call(frame, function, args, kwargs)


@_does("CALL_FUNCTION_EX")
def _call_with_stars(frame: Frame, step: Instruction) -> None:
    mapping = frame.stack.pop() if VERSION >= (3, 14) or step.arg & 1 else NULL
    kwargs = {} if mapping is NULL else dict(frame.host.as_dict(mapping))
    args = frame.host.listed(frame.stack.pop())
    (function,) = (thing for thing in _pop(frame, 2) if thing is not NULL)
    frame.host.start_call(frame, function, args, kwargs)


_PARTS_OF_FUNCTIONS = {
    16: "__annotate__",
    8: "__closure__",
    4: "__annotations__",
    2: "__kwdefaults__",
    1: "__defaults__",
}
"""By their flags, in the order that they leave the stack."""


def _with_part(function: FunctionType, name: str, part: Any) -> FunctionType:
    if name == "__closure__":
        # It cannot be set, but it comes before the others.
        return FunctionType(function.__code__, function.__globals__, closure=part)
    if name == "__annotations__":
        part = dict(zip(part[::2], part[1::2], strict=True))
    setattr(function, name, part)
    return function


@_does("MAKE_FUNCTION")
def _make_function(frame: Frame, step: Instruction) -> None:
    code = frame.stack.pop()
    cells = tuple(CellType() for _ in code.co_freevars)
    function = FunctionType(code, frame.namespace, closure=cells)
    for flag, name in _PARTS_OF_FUNCTIONS.items():
        if step.arg & flag:
            function = _with_part(function, name, frame.stack.pop())
    frame.stack.append(function)


@_does("SET_FUNCTION_ATTRIBUTE")
def _set_part_of_function(frame: Frame, step: Instruction) -> None:
    part, function = _pop(frame, 2)
    frame.stack.append(_with_part(function, _PARTS_OF_FUNCTIONS[step.arg], part))


_does("RETURN_VALUE")(lambda frame, step: Pause.RETURN)
_does("YIELD_VALUE")(lambda frame, step: Pause.YIELD)
_does("RETURN_GENERATOR")(lambda frame, step: Pause.NEW_GENERATOR)


@_does("RETURN_CONST")
def _return_constant(frame: Frame, step: Instruction) -> Pause:
    frame.stack.append(step.value)
    return Pause.RETURN


# Exceptions and `with`.


def _about_exceptions(names: str) -> Callable[[Operation], None]:
    def register(operation: Operation) -> None:
        @_does(names)
        def announced(frame: Frame, step: Instruction) -> Pause | None:
            frame.host.before_effect("an exception")
            return operation(frame, step)

    return register


@_about_exceptions("RERAISE")
def _raise_again(frame: Frame, step: Instruction) -> None:
    error = frame.stack.pop()
    context = error.__context__
    try:
        raise error
    finally:
        error.__context__ = context
        del error


@_about_exceptions("RAISE_VARARGS")
def _raise(frame: Frame, step: Instruction) -> None:
    if step.arg == 0:
        raise  # noqa: PLE0704 - it is the user's, in an `except` block of theirs
    cause = [frame.stack.pop()] if step.arg == 2 else []
    if cause:
        raise frame.stack.pop() from cause[0]
    raise frame.stack.pop()


@_about_exceptions("PUSH_EXC_INFO")
def _enter_handler(frame: Frame, step: Instruction) -> None:
    frame.stack.insert(-1, sys.exception())
    _native.set_handled_exception(frame.stack[-1])


@_about_exceptions("POP_EXCEPT")
def _leave_handler(frame: Frame, step: Instruction) -> None:
    _native.set_handled_exception(frame.stack.pop())


@_about_exceptions("CHECK_EXC_MATCH")
def _matches(frame: Frame, step: Instruction) -> None:
    kinds = frame.stack.pop()
    kinds = kinds if isinstance(kinds, tuple) else (kinds,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise TypeError("catching classes that do not inherit from BaseException is not allowed")
    frame.stack.append(any(kind in type(frame.stack[-1]).__mro__ for kind in kinds))


def _method_of_manager(frame: Frame, manager: Any, name: str) -> Any:
    try:
        return frame.host.call(getattr, [manager, name])
    except AttributeError:
        kind = type(manager).__name__
        raise TypeError(f"'{kind}' object does not support the context manager protocol") from None


@_does("BEFORE_WITH")
def _before_with(frame: Frame, step: Instruction) -> None:
    manager = frame.stack.pop()
    enter = _method_of_manager(frame, manager, "__enter__")
    frame.stack.append(_method_of_manager(frame, manager, "__exit__"))
    _apply(frame, enter, 0)


@_does("LOAD_SPECIAL")
def _load_special(frame: Frame, step: Instruction) -> None:
    name = vars(dis)["_special_method_names"][step.arg]
    _push_callable(frame, _method_of_manager(frame, frame.stack.pop(), name))


@_about_exceptions("WITH_EXCEPT_START")
def _exit_with_an_error(frame: Frame, step: Instruction) -> None:
    error = frame.stack[-1]
    leave = frame.stack[-5 if VERSION >= (3, 14) else -4]
    frame.stack.append(frame.host.call(leave, [type(error), error, error.__traceback__]))
