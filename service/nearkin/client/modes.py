"""How each operation is written once, for the blocking client and the asynchronous one.

An operation is a coroutine that awaits only its transport. A blocking transport does its waiting
in place and never suspends, so its coroutines finish in one step, with no event loop.
"""

from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import suppress
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

P = ParamSpec("P")
T = TypeVar("T")


class Blocking:
    """Marks a class whose operations return their result, and not a coroutine."""


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends, and returns its result."""
    try:
        coroutine.send(None)
    except StopIteration as ended:
        result: T = ended.value
        return result
    raise RuntimeError("an operation awaited something other than its transport")


def finish_each(generator: AsyncGenerator[T, None]) -> Iterator[T]:
    try:
        with suppress(StopAsyncIteration):
            while True:
                yield finish(anext(generator))
    finally:
        finish(generator.aclose())


class operation(Generic[P, T]):
    """Decorates an async method, so that on a `Blocking` class it returns its result."""

    def __init__(self, method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        self._method = method
        self._blocking = wraps(method)(lambda *args, **kwargs: finish(method(*args, **kwargs)))

    @overload
    def __get__(self, instance: Blocking, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, instance: object, owner: type) -> Callable[..., Any]:
        function = self._blocking if issubclass(owner, Blocking) else self._method
        return function if instance is None else MethodType(function, instance)
