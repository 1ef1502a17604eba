"""Imports: their cost, and what a read-only install needs."""

import os
import shutil
from pathlib import Path

import pytest
from support import run_python

import boostloss

PACKAGE = Path(boostloss.__file__).parent


def test_import_loads_nothing_heavy():
    loaded = run_python("import sys, boostloss; print(*sys.modules)").split()
    heavy = {
        "xgboost",
        "lightgbm",
        "sklearn",
        "llvmlite",
        "matplotlib",
        "pandas",
        "dask",
        "scipy.stats",
    }
    assert not heavy & set(loaded)


@pytest.mark.parametrize(
    ("missing", "estimator"),
    [("xgboost", "lightgbm.LGBMClassifier"), ("lightgbm", "xgboost.XGBClassifier")],
)
def test_either_host_alone_is_enough(missing, estimator):
    printed = run_python(
        f"import sys; sys.modules['{missing}'] = None\n"
        f"import boostloss, {estimator.split('.')[0]}\n"
        "X, y, _ = boostloss.datasets.make_fanning_contours(500, random_state=0)\n"
        f"model = boostloss.TailoredClassifier({estimator}(n_estimators=5)).fit(X, y)\n"
        "print(boostloss.training_record(model) is not None)"
    )
    assert printed.split() == ["True"]


def test_compiles_once_and_writes_nothing(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "boostloss", ignore=shutil.ignore_patterns("__pycache__"))
    before = set(tmp_path.rglob("*"))
    printed = run_python(
        "import sys; sys.dont_write_bytecode = True\n"
        "import numpy as np, boostloss\n"
        "from boostloss.boosting.kernels.with_llvm import _compiled\n"
        "boostloss.beta_objective(6, 14)(*np.eye(2, dtype='f4'))\n"
        "boostloss.beta_objective(1, 49, blend=0.1)(*np.ones((2, 99), 'f4'))\n"
        "print(_compiled.cache_info().misses, boostloss.__file__)",
        cwd=tmp_path,
        env=os.environ | {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)},
    )
    assert printed.split() == ["1", str(tmp_path / "boostloss" / "__init__.py")]
    assert set(tmp_path.rglob("*")) == before
