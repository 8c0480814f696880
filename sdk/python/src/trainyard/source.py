"""Turns a function and its arguments into the text of a script that calls it."""

import __future__

import ast
import builtins
import inspect
import symtable
import warnings
from collections.abc import Callable, Mapping, Sequence

# Every module has these besides the built-in names.
_ALWAYS_DEFINED = frozenset(dir(builtins)) | {"__file__", "__builtins__"}
_FLOAT_NAMES = frozenset({"inf", "nan"})


def script(func: Callable[..., object], arguments: Mapping[str, object], setup: Sequence[str] = ()) -> str:
    """The statements of setup run just before the call."""
    definition = _definition(func)
    try:
        inspect.signature(func).bind(**arguments)
    except TypeError as error:
        raise ValueError(f"func_args: {func.__name__}() can't take them: {error}; give one key a parameter") from None
    names = {name for key, value in arguments.items() for name in _names_in_repr(key, value)}

    lines = [definition, "", 'if __name__ == "__main__":', *(f"    {statement}" for statement in setup)]
    if names & _FLOAT_NAMES:
        lines.append("    from math import inf, nan")
    lines.append(f"    {func.__name__}(**{dict(arguments)!r})\n")
    text = "\n".join(lines)
    if undefined := sorted(_undefined_names(symtable.symtable(definition, "func", "exec"))):
        # This is no error, since the lines that use them may never run.
        warnings.warn(
            f"func: {func.__name__}() uses {', '.join(undefined)} from outside, and only its own text reaches the "
            "pods; import or define that inside it, or pass it in func_args",
            stacklevel=2,
        )
    return text


def _definition(func: Callable[..., object]) -> str:
    is_plain = inspect.isfunction(func) and func.__name__ != "<lambda>"
    if not is_plain or inspect.iscoroutinefunction(func) or inspect.isgeneratorfunction(func):
        raise ValueError(f"func: {func!r} can't be run from its source; write a plain def with no async or yield")
    try:
        text = inspect.getsource(func)
    except OSError:
        raise ValueError(
            f"func: Python has no source of {func.__name__}(); define it in a file or a notebook"
        ) from None
    if text[0].isspace():
        # Removing the indentation would change the function's multi-line strings.
        text = "if True:\n" + text
    if inspect.unwrap(func).__code__.co_flags & __future__.annotations.compiler_flag:
        text = "from __future__ import annotations\n" + text
    return text


def _names_in_repr(key: str, value: object) -> set[str]:
    """Returns the names that a value's repr needs, or raises ValueError if a script couldn't read it back."""
    try:
        names = {node.id for node in ast.walk(ast.parse(repr(value), mode="eval")) if isinstance(node, ast.Name)}
    except (SyntaxError, ValueError):
        names = None
    if names is None or not names <= _ALWAYS_DEFINED | _FLOAT_NAMES:
        raise ValueError(
            f"func_args[{key!r}]: {' '.join(repr(value).split())[:60]} can't be sent as text; "
            "use strings, numbers, None, and lists and dicts of those"
        )
    return names


def _undefined_names(module: symtable.SymbolTable) -> set[str]:
    used: set[str] = set()
    defined = set(_ALWAYS_DEFINED)
    scopes = [module]
    while scopes:
        scope = scopes.pop()
        scopes += scope.get_children()
        for symbol in scope.get_symbols():
            if scope is module or symbol.is_global():
                (defined if symbol.is_assigned() or symbol.is_imported() else used).add(symbol.get_name())
    return {name for name in used - defined if not name.startswith("__")}
