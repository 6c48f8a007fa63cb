"""A code object, decoded: its instructions, its exception handlers, and which variables are still needed."""

import dis
import inspect
import re
import sys
from functools import cached_property, lru_cache
from types import CodeType
from typing import Any, NamedTuple

VERSION = sys.version_info[:2]
_NEWEST_VERSION = (3, 15)
_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)
_ENDS_OF_BLOCKS = frozenset(
    ["RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"]
    + ["JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"]
)
_READERS_OF_FRAMES = frozenset(
    ["locals", "vars", "eval", "exec", "evaluate", "query", "breakpoint", "set_trace"]
)
"""Functions of these names may read their caller's variables, as numexpr's and pandas's do."""
_GETTERS_OF_FRAMES = frozenset(["_getframe", "currentframe"])


class Handler(NamedTuple):
    """Where an exception goes."""

    index: int  # type: ignore[assignment]
    depth: int
    """The stack is cut to this length."""
    wants_offset: bool
    """Whether the offset of the instruction that raised goes on the stack, below the exception."""


class Instruction(NamedTuple):
    name: str
    arg: int
    value: Any
    """What `arg` means: a constant, a name, the index of a jump's target, or the keywords of a call."""
    offset: int
    line: int
    place: str
    """Such as `model.py:12`."""
    handler: Handler | None


class Code:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.is_generator = bool(code.co_flags & inspect.CO_GENERATOR)
        cells = [name for name in code.co_cellvars if name not in code.co_varnames]
        self.variables = [*code.co_varnames, *cells, *code.co_freevars]
        """The names of a frame's slots."""
        self.first_free = len(self.variables) - len(code.co_freevars)
        """The slots from here on hold the cells of enclosing functions."""
        self.instructions = _decode(code)
        self.catches = any(step.name == "PUSH_EXC_INFO" for step in self.instructions)
        """Whether it has a `try` or a `with`."""

    def why_native(self) -> str | None:
        """The reason that the interpreter cannot start on it, if there is one."""
        if VERSION > _NEWEST_VERSION or sys.implementation.name != "cpython":
            return "the bytecode of this Python"
        if self.code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            return "a coroutine"
        if _GETTERS_OF_FRAMES.intersection(self.code.co_names):
            return "a function that looks at the call stack"
        return None

    @cached_property
    def binder(self) -> CodeType:
        """That of a function with the same parameters, which returns them in the order of their slots."""
        code = self.code
        named = code.co_argcount + code.co_kwonlyargcount
        has_args = bool(code.co_flags & inspect.CO_VARARGS)
        has_kwargs = bool(code.co_flags & inspect.CO_VARKEYWORDS)
        names = [f"p{slot}" for slot in range(named + has_args + has_kwargs)]
        parameters = names[: code.co_argcount]
        if code.co_posonlyargcount:
            parameters.insert(code.co_posonlyargcount, "/")
        if has_args or code.co_kwonlyargcount:
            parameters.append(f"*{names[named]}" if has_args else "*")
        parameters += names[code.co_argcount : named]
        if has_kwargs:
            parameters.append(f"**{names[-1]}")
        text = f"lambda {', '.join(parameters)}: [{', '.join(names)}]"
        constants = compile(text, __file__, "eval").co_consts
        binder = next(constant for constant in constants if isinstance(constant, CodeType))
        return binder.replace(co_varnames=code.co_varnames[: len(names)])

    def is_live(self, slot: int, index: int) -> bool:
        """Whether the variable may be read from the instruction at `index` on, before it is set."""
        return bool((self._live[index] | self._always_live) >> slot & 1)

    @cached_property
    def _always_live(self) -> int:
        if _READERS_OF_FRAMES.intersection(self.code.co_names + self.code.co_freevars):
            return -1
        # A formula in a string may name a variable.
        texts = [step.value for step in self.instructions if step.name == "LOAD_CONST"]
        words = {word for text in texts if type(text) is str for word in re.findall(r"\w+", text)}
        return sum(1 << slot for slot, name in enumerate(self.variables) if name in words)

    @cached_property
    def _live(self) -> list[int]:
        """For each instruction, a bit for each variable. It flows backward until nothing changes."""
        live = [0] * (len(self.instructions) + 1)
        has_changed = True
        while has_changed:
            has_changed = False
            for index, step in reversed(list(enumerate(self.instructions))):
                after = 0 if step.name in _ENDS_OF_BLOCKS else live[index + 1]
                if dis.opmap[step.name] in _JUMPS:
                    after |= live[step.value]
                before = _live_before(step, after)
                if step.handler:
                    before |= live[step.handler.index]
                has_changed |= before != live[index]
                live[index] = before
        return live


def _live_before(step: Instruction, after: int) -> int:
    """From 3.13 on, some instructions are two in one, with a slot in each half of their byte."""
    accesses = re.findall("(LOAD|STORE)_FAST", step.name)
    slots = divmod(step.arg, 16) if len(accesses) == 2 else [step.arg]
    for access, slot in reversed(list(zip(accesses, slots, strict=False))):
        after = after | 1 << slot if access == "LOAD" else after & ~(1 << slot)
    return after


def _decode(code: CodeType) -> list[Instruction]:
    listing: Any = dis.Bytecode(code)
    steps = list(listing)
    indices = {step.offset: index for index, step in enumerate(steps)}
    handlers = {}
    for entry in listing.exception_entries:
        handler = Handler(indices[entry.target], entry.depth, entry.lasti)
        handlers.update(dict.fromkeys(range(entry.start, entry.end), handler))

    instructions = []
    line = code.co_firstlineno
    keywords = ()
    for step in steps:
        line = step.positions.lineno or line
        value = step.argval
        if step.opcode in _JUMPS:
            value = indices[step.argval]
        elif step.opname == "KW_NAMES":
            keywords = code.co_consts[step.arg]
        elif step.opname == "CALL":
            value = keywords
            keywords = ()
        instructions.append(
            Instruction(
                name=step.opname,
                arg=step.arg or 0,
                value=value,
                offset=step.offset,
                line=line,
                place=f"{code.co_filename}:{line}",
                handler=handlers.get(step.offset),
            )
        )
    return instructions


@lru_cache(maxsize=1024)
def _decoded(code: CodeType, _identity: int) -> Code:
    return Code(code)


def decoded(code: CodeType) -> Code:
    # Code from two files compares equal if it reads the same.
    return _decoded(code, id(code))
