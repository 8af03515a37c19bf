"""Module paths that released notebooks import, or that pickles name, and the modules that they now mean."""

import sys
from importlib import abc, import_module, util
from types import ModuleType
from typing import Any

_MOVED = {
    **{f"study.{name}": f"scorecard.{name}" for name in ("claims", "evidence", "intervals", "verdicts")},
    **{name: f"posterior.{name}" for name in ("chain", "ensemble", "storage", "uncertainty")},
    **{f"data.{name}": f"data.user.{name}" for name in ("arrays", "columns")},
    "study.benchmark": "benchmarks.timing",
    "study.baselines": "benchmarks.baselines",
    "sampler": "samplers.optimizer",
    "settings": "samplers",
    "support": "common.active_weights",
}
MOVED = {f"bdlsparse.{former}": f"bdlsparse.{now}" for former, now in _MOVED.items()}


class _Forwarder(abc.MetaPathFinder, abc.Loader):
    def find_spec(self, name: str, *_: Any) -> Any:
        return util.spec_from_loader(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        # The module itself rather than a copy, so that setting one of its constants takes effect.
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])


def install() -> None:
    sys.meta_path.append(_Forwarder())
