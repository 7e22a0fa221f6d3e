"""A progress line with a rate and the time left, on a terminal and in a batch job's log."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import TypeVar

T = TypeVar("T")
_TERMINAL, _LOG = 0.25, 15.0  # s between lines, after the first second


class Progress:
    """Counts up to each of `totals` inside a `with` block. It speaks after a second, even if nothing has finished."""

    def __init__(self, **totals: int) -> None:
        self._totals, self._done = totals, dict.fromkeys(totals, 0)
        self._start, self._over = time.monotonic(), threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> Progress:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._thread.join()

    def advance(self, name: str, count: int = 1) -> None:
        self._done[name] += count

    def line(self) -> str:
        seconds, parts = time.monotonic() - self._start, []
        for name, total in self._totals.items():
            done = self._done[name]
            left = timedelta(seconds=round((total - done) * seconds / done)) if done else "?"
            parts += [f"{name} {done}/{total}, {done / seconds:.1f}/s, {left} left"] if total else []
        return " | ".join(parts)

    def _show(self) -> None:
        terminal, wait = sys.stderr.isatty(), 1.0
        while not self._over.wait(wait):
            print(f"\r{self.line()}\x1b[K" if terminal else f"{self.line()}\n", end="", file=sys.stderr, flush=True)
            wait = _TERMINAL if terminal else _LOG
        if terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def watched(files: Sequence[T]) -> Iterator[T]:
    with Progress(read=len(files)) as progress:
        for file in files:
            yield file
            progress.advance("read")
