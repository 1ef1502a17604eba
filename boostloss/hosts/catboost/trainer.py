"""Train with the settings of a CatBoostClassifier."""

from dataclasses import replace

import catboost

from boostloss.data.checks import Features, Floats, Params, as_seed, listed
from boostloss.data.columns import category_dtypes
from boostloss.data.rows import Rows
from boostloss.hosts import host_of
from boostloss.hosts._shared import Task
from boostloss.hosts.catboost.callables import MeanLoss
from boostloss.hosts.catboost.fitting import FIXED_RATE, default_learning_rate
from boostloss.hosts.catboost.params import (
    STOPPING,
    checked_params,
    patience_of,
    refuse_tailoring_on_gpu,
    without,
)
from boostloss.hosts.catboost.pools import new_pool, with_unseen_categories
from boostloss.hosts.catboost.training import boost
from boostloss.hosts.protocols import BoosterTrainer
from boostloss.selection.trainer import Run

_DEFAULT_ROUNDS = 1000
# These arguments of CatBoost's fit say what it prints, and where it shows or writes that.
_VERBOSITY = ("verbose", "verbose_eval", "silent", "logging_level")
_OUTPUTS = ("plot", "plot_file", "log_cout", "log_cerr")


def _only(params: Params, *names: str) -> Params:
    return {name: params[name] for name in names if name in params}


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


class CatBoostTrainer(BoosterTrainer[catboost.CatBoostClassifier, catboost.Pool]):
    row_limits = ("min_data_in_leaf", "min_child_samples")

    def _read_settings(self, rows: Rows) -> None:
        overrides = self.overrides
        arguments = overrides.arguments
        params = checked_params(self.estimator.get_params())
        params |= _only(arguments, "use_best_model", "metric_period")
        if overrides.tailors:  # Otherwise the refusal would wait until log-loss has been trained.
            refuse_tailoring_on_gpu(params)
        params.pop("cat_features", None)  # Those columns arrive with a categorical dtype.
        self.verbosity = _only(arguments, *_VERBOSITY) or _only(params, *_VERBOSITY)
        if "verbose_eval" in self.verbosity:  # The constructor lacks this name.
            self.verbosity["verbose"] = self.verbosity.pop("verbose_eval")
        if (seed := as_seed(params.get("random_seed", overrides.seed))) is not None:
            params["random_seed"] = seed

        stopping = _only(params, *STOPPING)
        if wait := overrides.patience or arguments.get("early_stopping_rounds"):
            stopping = without(stopping, "od_type", "od_pval") | {"od_wait": wait}
        # With an eval set, CatBoost keeps the best round unless it is told not to.
        keeps_best = "eval_set" in arguments and stopping.setdefault("use_best_model", True)
        rate = params.get("learning_rate")
        if rate is None and not overrides.tunes_learning_rate:
            rate = default_learning_rate(params, _pool(rows, self.names), keeps_best=keeps_best)
        self.learning_rate = float(rate or FIXED_RATE)
        self.rounds = int(params.pop("iterations", _DEFAULT_ROUNDS))
        watches_all_rounds = stopping.get("od_pval") or stopping.get("use_best_model")
        self.own_patience = patience_of(stopping) or (self.rounds if watches_all_rounds else None)
        # CatBoost's own test for overfitting, od_pval, needs a built-in metric.
        self.names_metric = bool(params.get("eval_metric") or stopping.get("od_pval"))
        self.stopping = stopping
        self.callbacks = listed(arguments.get("callbacks"))
        self.params = without(params, *STOPPING, *_VERBOSITY)

    @property
    def can_be_truncated(self) -> bool:
        return self.stopping.get("use_best_model") is not False

    def data(self, rows: Rows, reference: catboost.Pool | None = None) -> catboost.Pool:
        if reference is not None:
            rows = replace(rows, X=with_unseen_categories(rows.X))
        return _pool(rows, self.names)

    def for_predicting(self, X: Features) -> Features:
        return X  # CatBoost knows categories by their values, and not by codes.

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
        is_final = record is not None
        candidate = run.candidate
        params: Params = self.params | {"iterations": run.rounds}
        params["learning_rate"] = candidate.learning_rate
        params |= self.verbosity if is_final and self.verbosity else {"logging_level": "Silent"}
        callbacks = self._callbacks_of(run, is_final=is_final)
        options: Params = {"callbacks": callbacks or None}
        if is_final:
            options |= _only(self.overrides.arguments, *_OUTPUTS)
            params["allow_writing_files"] |= bool(options.get("plot") or options.get("plot_file"))
        is_logged = is_final and bool(self.overrides.eval_sets)
        if run.patience or callbacks or is_logged:
            options["eval_set"] = list(self._evaluated(data, run).values())
            params |= self.stopping if run.patience else {"use_best_model": False}
            if self._stops_on_cost(run) and run.stopping_metric is not None:
                params["eval_metric"] = MeanLoss(run.stopping_metric)
            params.setdefault("eval_metric", "Logloss")
        if is_logged and candidate.is_tailored and params["eval_metric"] != "Logloss":
            params["custom_metric"] = [*listed(params.get("custom_metric")), "Logloss"]
        model = boost(params, data, Task.of_run(run, record), options, candidate.base_score)
        if is_logged:
            for name in ("evals_result_", "best_iteration_", "best_score_"):
                self.results[name] = getattr(model, name)
            if self.patience and not run.patience:  # An earlier pass found the best round.
                self.results["best_iteration_"] = model.tree_count_ - 1
        return model, model.tree_count_
