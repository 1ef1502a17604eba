"""Train with the settings of a CatBoostClassifier."""

from dataclasses import dataclass, replace
from typing import Self

import catboost

from boostloss.data.checks import Estimator, Features, Floats, Params, as_seed, listed
from boostloss.data.rows import Rows
from boostloss.hosts import host_of
from boostloss.hosts._frames import category_dtypes
from boostloss.hosts._shared import Task, scaled_count
from boostloss.hosts.catboost.callables import MeanLoss
from boostloss.hosts.catboost.fitting import default_learning_rate
from boostloss.hosts.catboost.metrics import cuts_at_one_half
from boostloss.hosts.catboost.params import (
    LOGGING,
    STOPPING,
    checked_params,
    patience_of,
    refuse_tailoring_on_gpu,
    without,
)
from boostloss.hosts.catboost.pools import new_pool, with_unseen_categories
from boostloss.hosts.catboost.training import boost
from boostloss.hosts.protocols import BoosterTrainer, Overrides
from boostloss.selection.trainer import Run

_NOT_SUPPORTED = {
    "text_features": "Use boostloss.catboost.train for such features.",
    "embedding_features": "Use boostloss.catboost.train for such features.",
    "eval_fraction": "Pass cv, or X_val and y_val, instead.",
    "save_snapshot": "Its trials would resume from each other's snapshots. Leave it out.",
    "callback": "Use boostloss.catboost.train, which takes callbacks.",
}


def _pool(rows: Rows, names: list[str] | None) -> catboost.Pool:
    for place in category_dtypes(rows.X):
        if rows.X.iloc[:, place].isna().any():
            raise ValueError(
                f"Column {rows.X.columns[place]!r} has missing categories, which CatBoost refuses. "
                "Fill them with a category of their own, such as 'missing'."
            )
    return new_pool(
        rows.X,
        rows.y.astype(int),
        weight=rows.training_weight,
        baseline=rows.offset,
        cat_features=list(category_dtypes(rows.X)),
        feature_names=names,
    )


@dataclass(frozen=True)
class CatBoostTrainer(BoosterTrainer[catboost.CatBoostClassifier, catboost.Pool]):
    estimator: catboost.CatBoostClassifier
    names: list[str] | None
    overrides: Overrides
    params: Params
    stopping: Params  # The parameters that need validation rows.
    rounds: int = 1000
    learning_rate: float = 0.03
    patience: int | None = None

    @classmethod
    def of(
        cls, estimator: Estimator, rows: Rows, names: list[str] | None, overrides: Overrides
    ) -> "CatBoostTrainer":
        params = checked_params(estimator.get_params())
        for name, remedy in _NOT_SUPPORTED.items():
            if listed(params.get(name) or None):
                raise ValueError(f"TailoredClassifier does not support CatBoost's {name}. {remedy}")
        if overrides.tailors:  # Otherwise the refusal would wait until log-loss has been trained.
            refuse_tailoring_on_gpu(params)
        params.pop("cat_features", None)  # Those columns arrive with a categorical dtype.
        if not any(name in params for name in LOGGING):
            params["logging_level"] = "Silent"
        if (seed := as_seed(params.get("random_seed", overrides.seed))) is not None:
            params["random_seed"] = seed
        rate = params.get("learning_rate")
        if rate is None and not overrides.tunes_learning_rate:
            rate = default_learning_rate(params, _pool(rows, names))
        rounds = int(params.pop("iterations", 1000))

        stopping = {name: params.pop(name) for name in (*STOPPING, "eval_metric") if name in params}
        if overrides.patience:
            stopping = without(stopping, "od_type", "od_pval", "eval_metric")
            stopping["od_wait"] = overrides.patience
        if stopping.get("od_pval"):  # That test for overfitting is CatBoost's own.
            stopping.setdefault("eval_metric", "Logloss")
        watches_all_rounds = stopping.get("od_pval") or stopping.get("use_best_model")
        patience = patience_of(stopping) or (rounds if watches_all_rounds else None)
        if patience and cuts_at_one_half(stopping.get("eval_metric")):
            overrides.check_stopping_metric(stopping["eval_metric"], 0.5)
        return cls(
            estimator,
            names,
            overrides,
            params,
            stopping,
            rounds,
            float(rate or cls.learning_rate),
            patience,
        )

    @property
    def can_be_truncated(self) -> bool:
        return self.stopping.get("use_best_model") is not False

    def for_sample(self, share: float) -> Self:
        names = {"min_data_in_leaf", "min_child_samples"} & set(self.params)
        scaled = {name: scaled_count(self.params[name], share) for name in names}
        return replace(self, params=self.params | scaled)

    def data(self, rows: Rows, reference: catboost.Pool | None = None) -> catboost.Pool:
        if reference is not None:
            rows = replace(rows, X=with_unseen_categories(rows.X))
        return _pool(rows, self.names)

    def margin(
        self, model: catboost.CatBoostClassifier, X: Features, rounds: int | None = None
    ) -> Floats:
        if rounds is not None:
            model = model.copy()
            model.shrink(rounds)
        return host_of(model).margin(model, self.estimator, X)

    def _train(
        self, data: catboost.Pool, run: Run[catboost.Pool], record: str | None
    ) -> tuple[catboost.CatBoostClassifier, int]:
        candidate, options = run.candidate, {}
        params = self.params | {"iterations": run.rounds, "learning_rate": candidate.learning_rate}
        if run.patience and run.stopping_metric is not None:
            params |= {"eval_metric": MeanLoss(run.stopping_metric)} | self.stopping
            options["eval_set"] = run.validation
        task = Task.of_run(run, record)
        model = boost(params, data, task, options, candidate.base_score)
        return model, model.tree_count_
