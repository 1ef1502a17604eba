"""Every private name of LightGBM that boostloss touches. Tests notice if one of them goes.

A method is wrapped on one booster, never on its class, and a copy or a pickle of it is plain.
"""

import ctypes
import sys
import weakref
from collections.abc import Callable
from typing import Any

_BOOST = "_Booster__boost"
_EVALUATE = "_Booster__inner_eval"
_PREDICT = "_Booster__inner_predict"


class _Wrapped:
    """Takes the place of one booster's method, and calls ``function(original, *arguments)``."""

    def __init__(self, booster: Any, name: str, function: Callable[..., Any]) -> None:
        self._booster = weakref.ref(booster)  # A cycle would keep the training data in memory.
        self._method = getattr(type(booster), name)
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(self._method.__get__(self._booster()), *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # A pickled booster has no data sets, so it never calls this.


def _wrap(booster: Any, name: str, function: Callable[..., Any]) -> None:
    vars(booster)[name] = _Wrapped(booster, name, function)


def wrap_evaluation(booster: Any, function: Callable[..., Any]) -> None:
    """Evaluate each data set by ``function(original, data_name, data_idx, feval)``."""
    _wrap(booster, _EVALUATE, function)


def after_next_tree(booster: Any, action: Callable[[], None]) -> None:
    """Run ``action`` once, when the booster has grown a tree and before anything evaluates it."""

    def boost(original: Any, *args: Any, **kwargs: Any) -> Any:
        is_finished = original(*args, **kwargs)
        del vars(original.__self__)[_BOOST]
        action()
        return is_finished

    _wrap(booster, _BOOST, boost)


def shift_margins(booster: Any, shifts: dict[int, float], others: float = 0.0) -> None:
    """Add a number to the margins that LightGBM keeps for each data set.

    ``shifts`` is by LightGBM's index of the data set, where 0 is the training set. Any data set
    that it does not list gets ``others``.
    """
    trained_on = weakref.ref(booster.train_set)

    def predict(original: Any, data_idx: int) -> Any:
        booster = original.__self__
        if booster.train_set is not trained_on():  # LightGBM has worked them out from the trees.
            shifts.pop(0, None)
        is_shifted = booster._Booster__is_predicted_cur_iter[data_idx]
        margins = original(data_idx=data_idx)
        if not is_shifted:
            margins += shifts.get(data_idx, others)
        return margins

    _wrap(booster, _PREDICT, predict)


def metric_names(booster: Any) -> list[str]:
    """Return the built-in metrics that the booster computes, under their main names."""
    return list(booster._Booster__name_inner_eval) if booster._Booster__num_inner_eval else []


def skip_built_in_metrics(booster: Any) -> None:
    booster._Booster__num_inner_eval = 0


def _handle_name(booster: Any) -> str:
    return "_handle" if hasattr(booster, "_handle") else "handle"  # The second is LightGBM 3's.


def _call(function: str, *arguments: Any) -> None:
    """Call LightGBM's C interface. A booster among the arguments stands for its handle."""
    basic = sys.modules["lightgbm.basic"]
    values = [
        getattr(each, _handle_name(each)) if isinstance(each, basic.Booster) else each
        for each in arguments
    ]
    basic._safe_call(getattr(basic._LIB, function)(*values))


def set_first_leaf(booster: Any, leaf: int, value: float) -> None:
    """Do what ``set_leaf_output`` does from LightGBM 4."""
    _call("LGBM_BoosterSetLeafValue", booster, 0, leaf, ctypes.c_double(value))


def replace_first_tree(booster: Any, text: str, shift: float) -> None:
    """Make a booster of one tree continue the model in ``text``, whose margins are ``shift`` more.

    A new booster copies its margins from the data sets' init_score, which is then put back.
    """
    plain = sys.modules["lightgbm.basic"].Booster
    data_sets = [booster.train_set, *booster.valid_sets]
    before = [data.get_field("init_score") for data in data_sets]
    try:
        for place, data in enumerate(data_sets):
            data.set_field("init_score", getattr(booster, _PREDICT)(data_idx=place) + shift)
        # In a cluster the machines are connected already, and must not be connected again.
        fresh = plain(booster.params | {"machines": None}, booster.train_set)
        for data in booster.valid_sets:
            fresh.add_valid(data, "")
    finally:
        for data, init_score in zip(data_sets, before, strict=True):
            data.set_field("init_score", init_score)
    _call("LGBM_BoosterMerge", fresh, plain(model_str=text))
    name = _handle_name(booster)
    vars(booster)[name], vars(fresh)[name] = vars(fresh)[name], vars(booster)[name]
    booster.train_set_version = booster.train_set.version
    booster._Booster__is_predicted_cur_iter = [False] * len(data_sets)
    # A data set that came later would lack this tree's margins, so LightGBM must refuse it.
    booster._Booster__init_predictor = "the first tree"


def mark_objective(booster: Any, *, custom: bool) -> None:
    """Tell the booster whether its objective is a custom one.

    Without this mark LightGBM resets the objective to "none", which fails when no feature can be
    split. With it, `refit` is refused.
    """
    booster._Booster__set_objective_to_none = custom


def is_constructed(data: Any) -> bool:
    return data._handle is not None


def has_user_init_score(data: Any) -> bool:
    """Return whether the user set an init_score, as opposed to LightGBM for an init_model."""
    score = data.get_field("init_score") if is_constructed(data) else data.init_score
    return score is not None and data._predictor is None


def remember_start(data: Any) -> Callable[[], None]:
    """Return a function that takes an init_model's scores out of the data set again."""
    predictor, init_score = data._predictor, data.init_score

    def restore() -> None:
        data._predictor = predictor
        data.init_score = init_score
        if is_constructed(data):
            data.set_field("init_score", init_score)

    return restore


def is_early_stopping(callback: object) -> bool:
    return isinstance(callback, sys.modules["lightgbm.callback"]._EarlyStoppingCallback)
