"""Read a call from LightGBM.

It relies on these names:

- the methods ``update`` and ``__inner_eval`` of ``Booster``;
- an estimator's ``fit``, with ``eval_metric``.
"""

from boostloss.callers.call import Call, Predictions

OBJECTIVE_ALIASES = ("objective", "objective_type", "app", "application", "loss")
_CUSTOM = ("none", "null", "custom", "na")
_WITH_LINK = ("binary", "cross_entropy", "xentropy")


class LightGBMCall(Call):
    HOST = "lightgbm"
    TRAINS = ("update",)
    EVALUATES = ("__inner_eval",)

    def predictions(self) -> Predictions:
        given = filter(None, map(self.booster.params.get, OBJECTIVE_ALIASES))
        name = str(next(given, "regression")).lower()
        if name not in (*_CUSTOM, *_WITH_LINK):
            self._refuse_scale(name, "binary")
        return "margin" if name in _CUSTOM else "probability"

    @property
    def eval_metric(self) -> object:
        """What the estimator's ``fit`` was given under this name."""
        return self._variables_of("fit").get("eval_metric")
