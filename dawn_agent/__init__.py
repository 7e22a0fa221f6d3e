"""The DAWN driving planner for NAVSIM, and an evaluator for any planner."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dawn_agent.errors import DawnError
    from dawn_agent.planner import Planner
    from dawn_agent.scoring.scorer import Scorer

__version__ = "0.1.0"
__all__ = ["DawnError", "Planner", "Scorer"]

_HOMES = {"DawnError": "errors", "Planner": "planner", "Scorer": "scoring.scorer"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the package itself loads neither torch nor numba."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
