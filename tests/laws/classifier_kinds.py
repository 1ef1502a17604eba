"""Every kind of classifier, fitted to one table of loans, and the forms in which each is kept."""

import io
import pickle
import tempfile
from functools import cache
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
import xgboost
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import boostloss
from boostloss import BetaLoss, ScorecardClassifier, TailoredClassifier, TailoredLinearClassifier

NUMBERS = ["amount", "age", "debt"]
# A reader takes each of these for text in one batch, and for numbers or booleans in another.
LEVELS = {
    "job": ["clerk", "Driver", "nurse", None],
    "kids": ["0", "1", "2", "4+"],
    "branch": ["007", "010", "1.50", "A1"],
    "owner": ["yes", "no"],
    "verified": ["true", "false", None],
}


def loans(n_rows, seed):
    """The features with their proper types, and whether each loan went bad."""
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "amount": generator.integers(2, 60, n_rows) / 2,
            "age": generator.integers(18, 70, n_rows),
            "debt": generator.normal(size=n_rows).round(1),
        }
    )
    margin = X.debt * X.age / 40 + X.amount / 20 - 1.8
    for name, levels in LEVELS.items():
        codes = generator.integers(len(levels), size=n_rows)
        margin += np.linspace(-0.8, 0.8, len(levels))[codes]
        X[name] = pd.Categorical(np.array(levels, object)[codes])
    return X, generator.binomial(1, expit(margin))


def csv_of(frame):
    return frame.to_csv(index=False)


READERS = {
    "pandas": lambda text: pd.read_csv(io.StringIO(text)),
    "nullable": lambda text: pd.read_csv(io.StringIO(text), dtype_backend="numpy_nullable"),
    "arrow": lambda text: pd.read_csv(io.StringIO(text), dtype_backend="pyarrow"),
    "polars": lambda text: pl.read_csv(text.encode(), infer_schema_length=None),
}
# An older scikit-learn does not know a newer Polars' frames, but the dtypes can still be tried.
if not hasattr(StandardScaler().fit(pl.DataFrame({"x": [0, 1]})), "feature_names_in_"):
    READERS["polars"] = lambda text, read=READERS["polars"]: read(text).to_pandas()

SMALL = {"n_estimators": 15, "max_depth": 3, "learning_rate": 0.4}
HOSTS = {
    "xgboost": lambda **more: xgboost.XGBClassifier(enable_categorical=True, **SMALL, **more),
    "lightgbm": lambda **more: lightgbm.LGBMClassifier(verbose=-1, **SMALL, **more),
    "catboost": lambda **more: catboost.CatBoostClassifier(
        cat_features=list(LEVELS),
        verbose=0,
        thread_count=1,
        allow_writing_files=False,
        **SMALL,
        **more,
    ),
}
FILES = {"xgboost": "model.json", "lightgbm": "model.txt", "catboost": "model.cbm"}
DECISIONS = {
    "cutoff": {"cutoff": 0.3},
    "costs": {"fp": 2, "fn": 7, "tp": 1},
    "named costs": {"fp": 6, "fn": "amount"},
    "budget": {"budget": 0.2},
    "named costs and budget": {"fp": 6, "fn": "amount", "budget": 0.1},
    "recall": {"min_recall": 0.8},
    "precision": {"min_precision": 0.6},
    "calibrated": {"cutoff": 0.3, "calibrate": True},
}
SOME = ["costs", "named costs", "budget"]
KINDS = [
    *((host, decision) for host in HOSTS for decision in DECISIONS),
    *((model, decision) for model in ("linear", "card") for decision in [*SOME, "calibrated"]),
    *((f"frozen {model}", decision) for model in [*HOSTS, "forest"] for decision in SOME),
    *((model, "named costs") for model in ("frozen pipeline", "frozen card", "in a pipeline")),
    *((model, "recall") for model in ("sparse linear", "frozen pipeline", "frozen linear")),
]


def host_of(model):
    """The library whose file holds this kind of model, if one does."""
    return name if (name := model.removeprefix("frozen ")) in HOSTS else None


def features_for(model, table):
    """What this kind of model is given of a pandas or Polars table."""
    if model == "sparse linear":
        return scipy.sparse.csr_array(table[NUMBERS].to_numpy().astype(float))
    return table[NUMBERS] if model.endswith(("linear", "forest")) else table


def _training_rows(model, n_rows, seed):
    X, y = loans(n_rows, seed)
    if host_of(model) == "catboost":  # CatBoost trains on no missing category.
        X = X.astype(dict.fromkeys(LEVELS, object)).fillna("blank")
    return X, y


@cache
def _deployed(model):
    """A model that was trained earlier, with class weights that leave it to be calibrated."""
    X, y = _training_rows(model, 600, seed=1)
    if model in HOSTS:
        return HOSTS[model](scale_pos_weight=4).fit(X, y)
    numbers = make_column_transformer((make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS))
    others = {
        "forest": RandomForestClassifier(8, min_samples_leaf=5, random_state=0),
        "pipeline": make_pipeline(numbers, LogisticRegression(class_weight="balanced")),
        "card": ScorecardClassifier(loss=BetaLoss.log_loss()),
        "linear": TailoredLinearClassifier(),
    }
    return others[model].fit(features_for(model, X), y)


@cache
def fitted(model, decision):
    """The classifier. Every other one acts on the first class, which turns each sign around."""
    X, y = _training_rows(model, 900, seed=0)
    options = DECISIONS[decision] | {"pos_label": KINDS.index((model, decision)) % 2}
    if "min_precision" in options:
        options["pos_label"] = 1
    if decision == "calibrated":  # A narrow loss that aims elsewhere needs its decision moved.
        options["loss"] = BetaLoss(12, 6)
    if model.startswith("frozen "):
        frozen = FrozenEstimator(_deployed(model.removeprefix("frozen ")))
        classifier = TailoredClassifier(frozen, **options)
    elif model in HOSTS:
        classifier = TailoredClassifier(HOSTS[model](), **options)
    elif model == "card":
        classifier = ScorecardClassifier(**options)
    else:
        classifier = TailoredLinearClassifier(**options)
    if model == "in a pipeline":
        kept = make_column_transformer((SimpleImputer(), NUMBERS), verbose_feature_names_out=False)
        classifier = make_pipeline(kept.set_output(transform="pandas"), classifier)
    return classifier.fit(features_for(model, X), y)


@cache
def file_of(model, decision):
    """The bytes of the model's file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, FILES[host_of(model)])
        fitted(model, decision).booster_.save_model(str(path))
        return path.read_bytes()


@cache
def forms(model, decision):
    """The classifier as it was fitted, and as it comes back from each way of storing it."""
    classifier = fitted(model, decision)
    found = {"fitted": classifier, "pickled": pickle.loads(pickle.dumps(classifier))}
    if host_of(model):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, FILES[host_of(model)])
            path.write_bytes(file_of(model, decision))
            found["loaded"] = boostloss.load_classifier(path)
        found["loaded and pickled"] = pickle.loads(pickle.dumps(found["loaded"]))
    return found
