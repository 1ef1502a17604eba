"""Convert a trained model of any host, and read its record."""

import math

from boostloss.boosting.arguments import as_blend, check_loss
from boostloss.data.checks import Estimator, as_float
from boostloss.hosts import find_host, host_of
from boostloss.hosts.record import TrainingRecord, record_from_json, record_to_json
from boostloss.losses.base import Loss


def booster_of(model: Estimator) -> Estimator:
    """Return the booster of a host's model, or of a `TailoredClassifier`."""
    if find_host(model) is None and hasattr(model, "estimator"):
        from sklearn.utils.validation import check_is_fitted  # slow to import

        check_is_fitted(model)
        model = getattr(model, "booster_", model)
    return host_of(model).booster_of(model)


def to_probability_model(
    model: Estimator,
    *,
    loss: Loss | None = None,
    blend: float = 0.0,
    intercept: float | None = None,
) -> Estimator:
    """Turn a model that was trained with a custom objective into an ordinary binary model.

    Parameters
    ----------
    model : booster or fitted estimator of XGBoost, LightGBM or CatBoost
        It is left as it was. An estimator that stopped early is truncated at its best round.
    loss : Loss, optional
        The loss that it was trained with, to be stored for `training_record`.
    blend : float, default 0
        The share of log-loss that was mixed in, to be stored with ``loss``.
    intercept : float, optional
        The constant ``init_score``, ``base_margin`` or ``baseline`` that you trained with, in
        log-odds. The libraries do not save it.

    Returns
    -------
    model
        A model of the same library that gives probabilities and loads without boostloss.

    Examples
    --------
    >>> import lightgbm, boostloss
    >>> X, y, _ = boostloss.datasets.make_changing_roles(500, random_state=0)
    >>> params = {"objective": boostloss.beta_objective(6, 14), "verbose": -1}
    >>> booster = lightgbm.train(params, lightgbm.Dataset(X, y), 10)
    >>> bool(boostloss.to_probability_model(booster).predict(X).min() > 0)
    True
    """
    booster = booster_of(model)
    if intercept is not None and not math.isfinite(as_float(intercept, "intercept")):
        raise ValueError(f"intercept must be finite; got {intercept}.")
    if loss is None and blend:
        raise ValueError("blend is only stored together with a loss. Pass loss= as well.")
    record = None if loss is None else record_to_json(check_loss(loss), as_blend(blend))
    return host_of(booster).convert(
        booster, None if intercept is None else float(intercept), record
    )


def training_record(model: Estimator) -> TrainingRecord | None:
    """Read what a model was trained for, and the decision that goes with it.

    Parameters
    ----------
    model : booster or fitted estimator
        Of XGBoost, LightGBM or CatBoost, also one loaded from a file, or a `TailoredClassifier`.

    Returns
    -------
    TrainingRecord or None
        None if boostloss stored nothing in the model.

    Examples
    --------
    >>> import boostloss
    >>> X, y, _ = boostloss.datasets.make_changing_roles(500, random_state=0)
    >>> model = boostloss.TailoredClassifier(fp=1, fn=9, random_state=0).fit(X, y)
    >>> record = boostloss.training_record(model.booster_)
    >>> record.cutoff, record.fn, record.pos_label
    (0.1, 9.0, 1)
    """
    booster = booster_of(model)
    text = host_of(booster).read_record(booster)
    return None if text is None else record_from_json(text)
