"""The scorecard builders that ours is measured against, on the same rows."""

import numpy as np
from card_data import DESIGN, KEPT_ASIDE
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from tables import cached

CUTOFFS = (0.3, 0.1)
MOST_TRAINING_ROWS = 20_000
MOST_TEST_ROWS = 40_000
MAX_FEATURES = 10
MIN_BIN_SHARE = 0.05


def split(name, seed):
    """70% of the rows train, up to a limit, and the others test."""
    X, y = (DESIGN | KEPT_ASIDE)[name]()
    n_training = min(int(0.7 * len(y)), MOST_TRAINING_ROWS)
    n_test = min(len(y) - n_training, MOST_TEST_ROWS)
    return train_test_split(
        X, y, train_size=n_training, test_size=n_test, stratify=y, random_state=seed
    )


def cost(y, flagged, cutoff):
    return float(np.mean(np.where(flagged, cutoff * (1 - y), (1 - cutoff) * y)))


def costs(y, probability):
    return {str(cutoff): cost(y, probability > cutoff, cutoff) for cutoff in CUTOFFS}


def _as_objects(X):
    return X.astype(dict.fromkeys(X.select_dtypes("category"), object))


def fit_optbinning(X, y, max_n_bins=None):
    """Weights of evidence for the features with the most information, then logistic regression."""
    from optbinning import BinningProcess

    binning = BinningProcess(
        list(X),
        categorical_variables=list(X.select_dtypes("category")),
        min_bin_size=MIN_BIN_SHARE,
        max_n_bins=max_n_bins,
        selection_criteria={"iv": {"strategy": "highest", "top": MAX_FEATURES}},
    ).fit(_as_objects(X), y)

    def evidence(rows):  # Blanks get their own weight of evidence, as they get their own points.
        return binning.transform(_as_objects(rows), metric_missing="empirical")

    regression = LogisticRegression(max_iter=1000).fit(evidence(X), y)
    chosen = binning.get_support(names=True)
    bins = binning.summary().set_index("name").loc[chosen, "n_bins"]
    return lambda rows: regression.predict_proba(evidence(rows))[:, 1], int((bins - 1).sum())


def fit_ebm(X, y):
    """Two bags and 64 bins in place of 14 and 1,024, at a higher rate, make it affordable."""
    from interpret.glassbox import ExplainableBoostingClassifier

    model = ExplainableBoostingClassifier(
        interactions=0, outer_bags=2, max_bins=64, learning_rate=0.04, max_rounds=1500, n_jobs=1
    ).fit(X, y)
    splits = sum(np.count_nonzero(np.diff(scores[1:-1])) for scores in model.term_scores_)
    return lambda rows: model.predict_proba(rows)[:, 1], int(splits)


PEERS = {
    "optbinning": fit_optbinning,
    "optbinning-6": lambda X, y: fit_optbinning(X, y, max_n_bins=6),
    "optbinning-3": lambda X, y: fit_optbinning(X, y, max_n_bins=3),
    "ebm": fit_ebm,
}


def _run_peer(peer, name, seed):
    X, X_test, y, y_test = split(name, seed)
    predict, splits = PEERS[peer](X, y)
    return {"cost": costs(y_test, predict(X_test)), "splits": splits}


def peer_result(peer, name, seed):
    return cached("card_peers", _run_peer, peer, name, seed)
