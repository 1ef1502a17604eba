"""Read and check CatBoost's parameters, under any of their names."""

from boostloss.boosting.arguments import is_one, refuse_class_weighting
from boostloss.data.checks import Params, ParamsLike

_ALIASES = {
    "objective": "loss_function",
    "eta": "learning_rate",
    "random_state": "random_seed",
    "early_stopping_rounds": "od_wait",
    "verbose_eval": "verbose",
    "n_estimators": "iterations",
    "num_boost_round": "iterations",
    "num_trees": "iterations",
}
LOGGING = ("verbose", "silent", "logging_level", "metric_period")
STOPPING = ("od_wait", "od_type", "od_pval", "use_best_model", "best_model_min_trees")
_DEFAULT_PATIENCE = 20  # This is CatBoost's own od_wait.

# What cannot take effect beside a custom objective, and what to do instead.
_BUILT_IN_ONLY = {
    "model_shrink_rate": "Leave it out.",
    "langevin": "Leave it out.",
    "diffusion_temperature": "Leave it out.",
    "posterior_sampling": "Leave it out.",
    "save_snapshot": "To go on training later, pass the model as init_model.",
    "eval_fraction": "Split the rows yourself, and pass eval_set.",
}


def checked_params(*sources: ParamsLike) -> Params:
    """Merge and check parameters, and return them under their main names, without any None."""
    checked: Params = {}
    for source in sources:
        for alias, value in source.items():
            name = _ALIASES.get(alias, alias)
            if value is None:
                continue
            if name in checked and checked[name] != value:
                raise ValueError(
                    f"{alias}={value!r} conflicts with {name}={checked[name]!r}, which is set too. "
                    "Give only one."
                )
            checked[name] = value
    if (built_in := checked.pop("loss_function", "Logloss")) != "Logloss":
        raise ValueError(
            f"The loss_function or objective {built_in!r} conflicts with loss=. Leave it out, or "
            "set it to 'Logloss'."
        )
    check_class_weights(checked)
    checked = without(checked, "class_weights", "auto_class_weights", "scale_pos_weight")
    for name in ("target_border", "class_names", "classes_count"):
        if name in checked:
            raise ValueError(f"boostloss takes the labels as 0 and 1. Leave {name} out.")
    wants_files = any(
        checked.get(name) for name in ("train_dir", "save_snapshot", "output_borders")
    )
    checked.setdefault("allow_writing_files", wants_files)
    return checked


def check_class_weights(params: ParamsLike) -> None:
    for name in ("class_weights", "auto_class_weights"):
        if str(params.get(name)) != "None":
            refuse_class_weighting(name)
    if not is_one(params.get("scale_pos_weight", 1)):
        refuse_class_weighting("scale_pos_weight")


def refuse_built_in_only(params: ParamsLike) -> None:
    for name, remedy in _BUILT_IN_ONLY.items():
        if params.get(name):
            raise ValueError(f"CatBoost cannot combine {name} with a tailored loss. {remedy}")


def refuse_on_gpu(params: ParamsLike, what: str, remedy: str) -> None:
    if str(params.get("task_type")).upper() == "GPU":
        raise ValueError(
            f"With task_type='GPU', CatBoost cannot call back into Python, which {what} needs. "
            f"{remedy}, or leave task_type out to train on the CPU."
        )


def refuse_tailoring_on_gpu(params: ParamsLike) -> None:
    what = "a tailored loss, soft labels or costs by row"
    refuse_on_gpu(params, what, "Use plain log-loss, loss=BetaLoss.log_loss()")


def is_silent(params: ParamsLike) -> bool:
    quiet = params.get("silent") or params.get("logging_level") == "Silent"
    return bool(quiet or not params.get("verbose", True))


def patience_of(params: ParamsLike) -> int | None:
    """Return the rounds without gain after which CatBoost would stop, or None if it would not."""
    # Only the detector "Iter" counts rounds. It is the default, unless od_pval asks for a test.
    is_implied = "od_wait" in params and not params.get("od_pval")
    if params.get("od_type", "Iter" if is_implied else None) == "Iter":
        return int(params.get("od_wait", _DEFAULT_PATIENCE))
    return None


def without(params: ParamsLike, *names: str) -> Params:
    return {name: value for name, value in params.items() if name not in names}
