"""The one exception that users are meant to see."""

from collections.abc import Iterable


class DawnError(ValueError):
    """Bad input. The message names the cause and what to do; commands print it without a traceback."""


def listed(names: Iterable[object], most: int = 5) -> str:
    """The first few of many names, for a message."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
