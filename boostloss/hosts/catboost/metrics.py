"""Make CatBoost's built-in metrics count the decisions that the trained model will make.

By default, F1 and similar metrics use the threshold 0.5. Another cutoff becomes part of a metric's
name, so it is taken out again wherever the user looks the metric up.
"""

import re
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from boostloss.data.checks import Params

_PARAMETERS = ("eval_metric", "custom_metric", "custom_loss")
_COUNT_DECISIONS = (
    *("Accuracy", "BalancedAccuracy", "BalancedErrorRate", "F", "F1", "HammingLoss", "Kappa"),
    *("MCC", "Precision", "Recall", "TotalF1", "WKappa", "ZeroOneLoss"),
)


def counts_decisions(metric: object) -> bool:
    return isinstance(metric, str) and metric.partition(":")[0] in _COUNT_DECISIONS


def cuts_at_one_half(metric: object) -> bool:
    return counts_decisions(metric) and "proba_border" not in str(metric)


@dataclass(frozen=True)
class ProbaBorder:
    """The ``proba_border`` setting that boostloss adds to the metrics that have none."""

    setting: str

    @classmethod
    def add_to(cls, params: Params, cutoff: float) -> "ProbaBorder | None":
        """Add the cutoff to the metrics in ``params``, in place. Return None if none needs it."""
        # CatBoost repeats ten digits in the name. Changing the last tells ours from the user's own.
        border = cls(f"proba_border={cutoff * (1 + 2e-9):.10g}")
        before = dict(params)
        for name in _PARAMETERS:
            if cutoff != 0.5 and name in params:
                params[name] = border._added(params[name])
        return None if all(params[name] is before[name] for name in params) else border

    def _added(self, metrics: object) -> object:
        if isinstance(metrics, list | tuple) and any(map(cuts_at_one_half, metrics)):
            return [self._added(each) for each in metrics]
        if cuts_at_one_half(metrics):
            return f"{metrics}{';' if ':' in str(metrics) else ':'}{self.setting}"
        return metrics

    def removed_from(self, text: str) -> str:
        """Return a metric's name, or any text that holds such names, without this setting."""
        setting = re.escape(self.setting)
        return re.sub(rf"{setting};|[:;]{setting}(?!;)", "", text)


@dataclass(frozen=True)
class WithPlainNames:
    """A user's callback, which finds the metrics under the names that the user gave them."""

    callback: Any
    border: ProbaBorder

    def after_iteration(self, info: SimpleNamespace) -> object:
        metrics = {
            data: {self.border.removed_from(name): values for name, values in history.items()}
            for data, history in info.metrics.items()
        }
        return self.callback.after_iteration(SimpleNamespace(**vars(info) | {"metrics": metrics}))
