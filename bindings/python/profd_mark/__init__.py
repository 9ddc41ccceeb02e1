"""Named blocks for the profd profiler.

    with profd_mark.block("parse"):
        ...

    @profd_mark.block("render")
    def render(): ...

Marks go to $PROFD_MARK_SOCKET, else to /run/profd/marks. With the variable empty or nobody
listening, they do nothing. Blocks nest per thread.
"""

from __future__ import annotations

import functools
import inspect
import types
from typing import Any, AsyncGenerator, Callable, Generator, TypeVar, cast

from . import _send

__all__ = ["begin", "block", "end"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def begin(name: str) -> None:
    """Opens a block in the calling thread."""
    _send.send(_send.BEGIN, _send.encode(name))


def end(name: str) -> None:
    """Closes the calling thread's innermost open block of that name, if there is one."""
    _send.send(_send.END, _send.encode(name))


class block:
    """A block as a context manager or a decorator. One object can be reused, nested and shared.

    On a generator or coroutine function, the block is open only while that runs: it closes at each
    yield or suspension, so that it takes in no time of the consumer or of other tasks.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError('a block needs a name, as in profd_mark.block("name")')
        self._name = _send.encode(name)

    def __enter__(self) -> None:
        _send.send(_send.BEGIN, self._name)

    def __exit__(self, *_: object) -> None:
        _send.send(_send.END, self._name)

    def __call__(self, function: _Function) -> _Function:
        # The wrapper is of the function's own kind, since frameworks inspect that.
        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            return (yield from _step_through(self, function(*args, **kwargs)))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            return await _await_through(self, function(*args, **kwargs))

        wrapper: Callable[..., Any] = plain
        if inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.iscoroutinefunction(function):
            wrapper = coroutine
        elif inspect.isasyncgenfunction(function):
            wrapper = _wrap_async_generator(self, function)
        return cast(_Function, functools.wraps(function)(wrapper))


def _step_through(around: block, steps: Any) -> Generator[Any, Any, Any]:
    """Delegates to a generator or coroutine, with the block open during each of its steps."""
    resume, argument = steps.send, None
    while True:
        try:
            with around:
                value = resume(argument)
        except StopIteration as stop:
            return stop.value
        try:
            resume, argument = steps.send, (yield value)
        except GeneratorExit:
            with around:
                steps.close()
            raise
        except BaseException as error:
            resume, argument = steps.throw, cast(Any, error)


@types.coroutine
def _await_through(around: block, steps: Any) -> Any:
    return (yield from _step_through(around, steps))


def _wrap_async_generator(around: block, function: Callable[..., Any]) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        steps = function(*args, **kwargs)
        step = steps.asend(None)
        while True:
            try:
                value = await _await_through(around, step)
            except StopAsyncIteration:
                return
            try:
                step = steps.asend((yield value))
            except GeneratorExit:
                await _await_through(around, steps.aclose())
                raise
            except BaseException as error:
                step = steps.athrow(error)

    return wrapper
