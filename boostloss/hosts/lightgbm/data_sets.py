"""Check the user's data sets, and hand them back as they were."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import lightgbm
import numpy as np

from boostloss.boosting.lightgbm import private
from boostloss.boosting.lightgbm.params import ALIASES, without
from boostloss.data.checks import ParamsLike, as_column, as_labels, check_weight_values, listed


def check_data(data_sets: Sequence[lightgbm.Dataset], options: ParamsLike) -> None:
    continued = options.get("init_model") is not None
    for data in data_sets:
        if not isinstance(data, lightgbm.Dataset):
            raise TypeError(
                f"Expected a lightgbm.Dataset; got {type(data).__name__}. For Dask, see "
                "boostloss.dask."
            )
        if continued and private.has_user_init_score(data):
            raise ValueError(
                "LightGBM would overwrite init_score with init_model's predictions. Pass only one; "
                "to build on both, add the model's raw scores to init_score."
            )
        # Constructing a data set silently turns NaN into 0, so look first.
        if not private.is_constructed(data) and data.weight is not None:
            check_weight_values(as_column(np.asarray(data.weight), "sample_weight"))
        if not private.is_constructed(data) and data.label is not None:
            as_labels(np.asarray(data.label))
    has_start = continued or private.has_user_init_score(data_sets[0])
    if has_start and options.get("base_score") is not None:
        raise ValueError("base_score conflicts with init_score and init_model: give one.")


def check_call(train_set: lightgbm.Dataset, options: ParamsLike) -> None:
    """Check the arguments that a user gave for `lightgbm.train`."""
    if options.get("keep_training_booster"):
        raise ValueError(
            "keep_training_booster is not possible: the result is rebuilt as a binary model. "
            "To continue training, pass it as init_model."
        )
    if "metrics" in options:
        raise TypeError("train() takes no metrics=; set params['metric'].")
    check_data([train_set, *listed(options["valid_sets"])], options)


@contextmanager
def borrowed(data_sets: Sequence[lightgbm.Dataset], options: ParamsLike) -> Iterator[None]:
    """Keep the data sets' raw data during a training, and undo its changes to them afterwards."""
    before = [
        (data, dict(data.params or {}), private.remember_start(data), data.free_raw_data)
        for data in data_sets
    ]
    try:
        for data in data_sets:
            data.free_raw_data = False
        yield
    finally:
        for data, params, restore_start, free_raw_data in before:
            data.free_raw_data = free_raw_data
            ours = {*ALIASES["objective"], *ALIASES["metric"]}
            original = {name: value for name, value in params.items() if name in ours}
            data.params = without(data.params or {}, "objective", "metric") | original
            if options.get("init_model") is not None:
                restore_start()
