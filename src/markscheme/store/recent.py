"""Keeps a few values in memory for a process that lives long, such as the web app."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """The values that were last asked for. Each is built again when its state changes."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._held: OrderedDict[Hashable, tuple[object, T]] = OrderedDict()

    def get(self, key: Hashable, state: object, build: Callable[[], T]) -> T:
        held = self._held.get(key)
        if held is None or held[0] != state:
            held = state, build()
        with self._lock:
            self._held[key] = held
            self._held.move_to_end(key)
            if len(self._held) > self._size:
                self._held.popitem(last=False)
        return held[1]
