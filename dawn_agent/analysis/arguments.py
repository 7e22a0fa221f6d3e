"""Command lines that have paths beside their options."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path


def split_paths(arguments: Sequence[str]) -> tuple[list[Path], list[str]]:
    """The paths and the `key=value` options. A folder such as `lr=0.1` is a path if it exists."""
    options = [a for a in arguments if re.match(r"[+~]*[\w.]+=", a) and not os.path.exists(a)]
    return [Path(argument).expanduser() for argument in arguments if argument not in options], options
