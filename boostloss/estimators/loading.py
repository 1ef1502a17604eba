"""Load a saved model file as a classifier."""

import os
from dataclasses import replace

import numpy as np

from boostloss.data.checks import Estimator, Params
from boostloss.decisions.costs import COST_NAMES
from boostloss.decisions.thresholds import TARGET_SETTINGS
from boostloss.estimators._boosters import up_to_date
from boostloss.estimators.trees import Fitted, TailoredClassifier
from boostloss.hosts import host_of_file
from boostloss.hosts.record import ModelContext, TrainingRecord, record_from_json
from boostloss.losses.beta import BetaLoss
from boostloss.selection.report import unmeasured


def load_classifier(path: str | os.PathLike[str]) -> TailoredClassifier:
    """Load a saved model file as a classifier that predicts as it did when it was fitted.

    Parameters
    ----------
    path : str or path
        A file written by ``model.booster_.save_model``, or by ``save_model`` on the result of one
        of boostloss's ``train`` functions. The classes of the latter are 0 and 1.

    Returns
    -------
    TailoredClassifier
        Fitted, with the file's cutoff or costs, classes, categories and calibration. The file does
        not hold the settings that it was trained with, so it cannot be fitted again.

    Examples
    --------
    >>> import tempfile, boostloss
    >>> X, y, _ = boostloss.datasets.make_changing_roles(500, random_state=0)
    >>> model = boostloss.TailoredClassifier(cutoff=0.3, random_state=0).fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = model.booster_.save_model(f"{folder}/model.txt")
    ...     loaded = boostloss.load_classifier(f"{folder}/model.txt")
    >>> bool((loaded.predict(X) == model.predict(X)).all())
    True
    """
    path = os.path.expanduser(path)
    host = host_of_file(path)
    booster = host.load(path)
    if host.stopped_early(booster):
        booster = host.at_best_round(booster)
    if (text := host.read_record(booster)) is None:
        raise ValueError(
            f"{os.fspath(path)!r} holds no boostloss record, so its cutoff is not known. Load it "
            "with its own library, and pass its probabilities to boostloss.decide."
        )
    record = record_from_json(text)
    context = ModelContext.from_record(text)
    if record.cutoff is None and not context.decision.per_row:
        raise ValueError(
            f"{path!r} was trained for three or more actions, so it has no one cutoff. Load it "
            "with its own library, and pass its probabilities to boostloss.decide(actions=...)."
        )
    _, n_features, names = host.shape(booster)
    if record.classes is None:  # It came from a train function.
        context = replace(context, inputs=replace(context.inputs, columns=names))
    if record.calibration is not None:
        booster, context = up_to_date(booster, context, record.loss, record.blend)

    model = _unfitted(host.classifier(booster, context.inputs.settings), record)
    model.classes_ = np.array(context.classes, context.class_dtype)
    model.n_features_in_ = n_features
    if context.inputs.named:
        model.feature_names_in_ = np.array(context.inputs.columns, dtype=object)
    report = unmeasured(record.loss != BetaLoss.log_loss(), "it was loaded from a file")
    model._set_fitted(Fitted(booster, context, report, model.estimator, record.loss, record.blend))
    return model


def _unfitted(placeholder: Estimator, record: TrainingRecord) -> TailoredClassifier:
    """Return a classifier whose parameters state the record's decision."""
    costs = {name: getattr(record, name) for name in COST_NAMES}
    stated: Params = {name: cost for name, cost in costs.items() if isinstance(cost, float)}
    stated |= record.cost_columns or {}
    stated |= {name: getattr(record, name) for name in TARGET_SETTINGS}
    if record.fp is None and not any(stated.values()):
        stated["cutoff"] = record.cutoff
    model = TailoredClassifier(placeholder, pos_label=record.pos_label, **stated)
    model._loaded_estimator = placeholder
    return model
