"""Calls between kenpin's process and dbt's, in both directions, over a pair of pipes.

Plain data is copied. Any other object stays where it is, and the other side gets a `Reference`.
Each thread has one partner thread across the pipe, and serves that partner's calls while it waits
for an answer. So a callback runs on the thread that caused it, as it would in one process, which
dbt's connections depend on.
"""

from __future__ import annotations

import collections
import datetime
import decimal
import enum
import io
import itertools
import multiprocessing.util
import operator
import os
import pickle
import queue
import signal
import struct
import threading
from typing import IO, Any, Callable, NoReturn

from . import AgentError

# Python may print something of its own before the agent starts.
GREETING = b"kenpin agent\n"

_HEADER = struct.Struct("!Qq")
_PROTOCOL = 4
_ROOT = 0
_COPIED = (
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone),
    *(decimal.Decimal, str, bytearray),
)
# Python itself acts on these, so they keep their class.
_BUILT_IN_ERRORS = {kind.__name__: kind for kind in (AttributeError, KeyError, KeyboardInterrupt)}
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "call": lambda function, arguments, keywords: function(*arguments, **keywords),
    **{function.__name__: function for function in (getattr, setattr, str, bool, list)},
    **{name: getattr(operator, name) for name in ("getitem", "setitem", "contains")},
}


class RemoteError(AgentError):
    """An exception of the other side. If it is passed back there, it becomes itself again."""

    def __init__(self, message: str, class_name: str, original: Reference) -> None:
        super().__init__(message)
        self.class_name = class_name
        self.original = original


class Reference:
    """Stands for an object of the other side."""

    __slots__ = ("_channel", "_key")
    _channel: Channel
    _key: int

    def __init__(self, channel: Channel, key: int) -> None:
        object.__setattr__(self, "_channel", channel)
        object.__setattr__(self, "_key", key)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._channel.ask("call", self, arguments, keywords)

    def __getattr__(self, name: str) -> Any:
        return self._channel.ask("getattr", self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._channel.ask("setattr", self, name, value)

    def __getitem__(self, key: Any) -> Any:
        return self._channel.ask("getitem", self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._channel.ask("setitem", self, key, value)

    def __contains__(self, key: Any) -> Any:
        return self._channel.ask("contains", self, key)

    def __iter__(self) -> Any:
        return iter(self._channel.ask("list", self))

    def __bool__(self) -> bool:
        return bool(self._channel.ask("bool", self))

    def __str__(self) -> str:
        return str(self._channel.ask("str", self))

    def __del__(self) -> None:
        self._channel.released.append(self._key)


def _senders_object(key: int) -> None:
    """Marks a reference in a message; the receiver puts its own function in this one's place."""


def _receivers_object(key: int) -> None:
    """Likewise, for a reference that is going home."""


class _Writer(pickle.Pickler):
    def __init__(self, file: IO[bytes], lend: Callable[[object], int]) -> None:
        super().__init__(file, _PROTOCOL)
        self._lend = lend

    def reducer_override(self, value: Any) -> Any:
        """Python asks about everything but None, numbers, text, bytes and its own containers."""
        kind = type(value)
        if kind is Reference:
            return _receivers_object, (value._key,)
        if kind is datetime.datetime and type(value.tzinfo) not in (type(None), datetime.timezone):
            return value.astimezone(datetime.timezone(value.utcoffset())).__reduce__()
        if kind in _COPIED or any(
            value is known for known in (*_COPIED, _senders_object, _receivers_object)
        ):
            return NotImplemented
        if isinstance(value, str):
            return str, (value.value if isinstance(value, enum.Enum) else "".join(value),)
        return _senders_object, (self._lend(value),)


class _Reader(pickle.Unpickler):
    def __init__(self, message: bytes, markers: dict[str, Callable[[int], Any]]) -> None:
        super().__init__(io.BytesIO(message))
        self._markers = markers

    def find_class(self, module: str, name: str) -> Any:
        return self._markers.get(name) or super().find_class(module, name)


class Channel:
    """One side of the pipes. `lost` gives the error to raise once the other side has gone."""

    def __init__(
        self, incoming: IO[bytes], outgoing: IO[bytes], lost: Callable[[], BaseException]
    ) -> None:
        # The keys of references that were dropped here; they go with the next message.
        self.released: collections.deque[int] = collections.deque()
        # Called at Ctrl-C while a call waits. The wait goes on, so the other side can tidy up.
        self.on_interrupt: Callable[[], None] | None = None
        self._incoming, self._outgoing, self._lost = incoming, outgoing, lost
        self._lent: dict[int, Any] = {}
        self._keys = itertools.count(_ROOT + 1)
        # A thread's number is positive on its own side, and negative on its partner's.
        self._inboxes: dict[int, queue.SimpleQueue[tuple[str, Any] | None]] = {}
        self._thread = threading.local()
        self._is_open = True
        self._sending = threading.Lock()
        self.root = Reference(self, _ROOT)

    def ask(self, operation: str, *operands: Any) -> Any:
        if not hasattr(self._thread, "number"):
            self._thread.number = next(self._keys)
            self._inboxes[self._thread.number] = queue.SimpleQueue()
        self._send(operation, operands)
        while True:
            kind, content = self._receive()
            if kind == "answer":
                return content
            if kind == "error":
                raise _error_from(*content)
            self._answer(kind, content)

    def listen(self, start_partner: Callable[[int], None] | None = None) -> None:
        """Hand each message to its thread, until the other side has gone."""
        while True:
            header = self._incoming.read(_HEADER.size)
            if len(header) < _HEADER.size:
                break
            size, number = _HEADER.unpack(header)
            message = self._incoming.read(size)
            if len(message) < size:
                break
            if -number not in self._inboxes:
                self._inboxes[-number] = queue.SimpleQueue()
                (start_partner or self.start_partner)(-number)
            # Decoded here, in order, so that no object is released before its last use.
            self._inboxes[-number].put(self._decoded(message))
        self._is_open = False
        for inbox in list(self._inboxes.values()):
            inbox.put(None)

    def start_partner(self, number: int) -> None:
        threading.Thread(target=self.be_partner, args=(number,), daemon=True).start()

    def be_partner(self, number: int) -> None:
        """Serve the calls of one thread of the other side."""
        self._thread.number = number
        while self._is_open:
            try:
                self._answer(*self._receive())
            # It came between two calls, with nothing to cut short.
            except KeyboardInterrupt:
                continue
            except Exception:
                if self._is_open:
                    raise

    def _answer(self, operation: str, operands: tuple[Any, ...]) -> None:
        try:
            result = _OPERATIONS[operation](*operands)
        except RemoteError as error:
            self._send("error", (str(error), error.class_name, error.original))
        except BaseException as error:
            self._send("error", (str(error), type(error).__name__, error))
        else:
            self._send("answer", result)

    def _send(self, kind: str, content: Any) -> None:
        with self._sending:
            released = [self.released.popleft() for _ in range(len(self.released))]
            message = io.BytesIO()
            _Writer(message, self._lend).dump((kind, content, released))
            try:
                self._outgoing.write(_HEADER.pack(message.tell(), self._thread.number))
                self._outgoing.write(message.getbuffer())
                self._outgoing.flush()
            except (OSError, ValueError):
                self._is_open = False
        if not self._is_open:
            raise self._lost()

    def _receive(self) -> tuple[str, Any]:
        while True:
            try:
                message = self._inboxes[self._thread.number].get()
                break
            except KeyboardInterrupt:
                if self.on_interrupt is None:
                    raise
                self.on_interrupt()
        if message is None:
            raise self._lost()
        return message

    def _decoded(self, message: bytes) -> tuple[str, Any]:
        markers: dict[str, Callable[[int], Any]] = {
            _senders_object.__name__: lambda key: Reference(self, key),
            _receivers_object.__name__: self._lent.__getitem__,
        }
        kind, content, released = _Reader(message, markers).load()
        for key in released:
            self._lent.pop(key, None)
        return kind, content

    def _lend(self, value: object) -> int:
        key = next(self._keys)
        self._lent[key] = value
        return key


def _error_from(message: str, class_name: str, original: Any) -> BaseException:
    if type(original) is not Reference:
        own: BaseException = original
        return own
    if class_name in _BUILT_IN_ERRORS:
        return _BUILT_IN_ERRORS[class_name](message)
    return RemoteError(message, class_name, original)


def serve(incoming: IO[bytes], outgoing: IO[bytes], root: object) -> None:
    """Be the side that kenpin started. The main thread serves its first caller, and gets Ctrl-C."""
    leaving = threading.Lock()

    def leave() -> NoReturn:
        """With kenpin gone, nothing would check what dbt builds."""
        with leaving:
            # dbt's locks would be reported as leaked.
            multiprocessing.util._run_finalizers()  # type: ignore[attr-defined]
            os._exit(0)

    channel = Channel(incoming, outgoing, leave)
    channel._lent[_ROOT] = root
    first: queue.SimpleQueue[int] = queue.SimpleQueue()
    callers = itertools.count()

    def start_partner(number: int) -> None:
        if next(callers):
            channel.start_partner(number)
        else:
            first.put(number)

    def listen() -> None:
        channel.listen(start_partner)
        leave()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    outgoing.write(GREETING)
    outgoing.flush()
    threading.Thread(target=listen, daemon=True).start()
    channel.be_partner(first.get())
