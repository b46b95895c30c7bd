"""Find out what got better or worse when a compiler, its flags or a kernel changed.

The names in `__all__` are the whole public interface (docs/library.md). They load on first use,
so that `optstat --help` and a compiler that only records do not wait for Polars.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from optstat.causes.commits.bisecting import bisect as bisect
    from optstat.causes.commits.outcome import CommitSearch as CommitSearch
    from optstat.causes.explain import Explanation as Explanation
    from optstat.causes.why import Why as Why
    from optstat.causes.why import why as why
    from optstat.compare.comparison import Comparison as Comparison
    from optstat.compare.comparison import diff as diff
    from optstat.compare.gate.gating import gate as gate
    from optstat.compare.gate.outcome import Gate as Gate
    from optstat.compare.history import History as History
    from optstat.compare.history import history as history
    from optstat.compare.pooling import pool as pool
    from optstat.formats.library import read as read
    from optstat.formats.library import read_all as read_all
    from optstat.formats.protocol.recorder import Recorder as Recorder
    from optstat.formulas.deriving import derive as derive
    from optstat.measure.build import build as build
    from optstat.measure.replay.replay import replay as replay
    from optstat.measure.versus.versus import versus as versus
    from optstat.model.columns import Info as Info
    from optstat.model.columns import Metric as Metric
    from optstat.model.errors import OptstatError as OptstatError
    from optstat.model.histogram import OpHistogram as OpHistogram
    from optstat.model.query.ops import ops as ops
    from optstat.model.query.profile import profile as profile
    from optstat.model.registry import Registry as Registry
    from optstat.model.run import Run as Run
    from optstat.model.table import Shape as Shape
    from optstat.model.table import Table as Table
    from optstat.report.causes.explaining import explain as explain
    from optstat.report.render import render as render

# The module that defines each public name. The imports above repeat this for type checkers.
_HOMES = {
    "Comparison": "compare.comparison",
    "Info": "model.columns",
    "Metric": "model.columns",
    "OpHistogram": "model.histogram",
    "OptstatError": "model.errors",
    "Recorder": "formats.protocol.recorder",
    "Registry": "model.registry",
    "Run": "model.run",
    "Shape": "model.table",
    "Table": "model.table",
    "derive": "formulas.deriving",
    "diff": "compare.comparison",
    "Explanation": "causes.explain",
    "explain": "report.causes.explaining",
    "Why": "causes.why",
    "why": "causes.why",
    "Gate": "compare.gate.outcome",
    "gate": "compare.gate.gating",
    "History": "compare.history",
    "history": "compare.history",
    "pool": "compare.pooling",
    "ops": "model.query.ops",
    "profile": "model.query.profile",
    "read": "formats.library",
    "read_all": "formats.library",
    "render": "report.render",
    "build": "measure.build",
    "bisect": "causes.commits.bisecting",
    "CommitSearch": "causes.commits.outcome",
    "replay": "measure.replay.replay",
    "versus": "measure.versus.versus",
}
__all__ = list(_HOMES)
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    """Import the module that defines a public name, and return the function or class of that name."""
    if name not in _HOMES:
        raise AttributeError(f"module 'optstat' has no attribute '{name}'")
    return getattr(import_module(f"optstat.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    """List the package's names, with the public ones that have not been loaded yet."""
    return sorted({*globals(), *_HOMES})
