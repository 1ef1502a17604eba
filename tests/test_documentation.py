"""Everything that the manual shows must run."""

import doctest
import importlib
import json
import pkgutil
import re
import runpy
import shutil

import pytest
from support import ROOT, run_python

import boostloss

CLUSTERS = ROOT / "docs" / "clusters.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def code_of(text):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p != CLUSTERS and code_of(p.read_text())], ids=lambda p: p.name
)
def test_pages_run_without_warnings(page, tmp_path):
    strict = "import warnings; warnings.simplefilter('error', UserWarning)\n"
    run_python(strict + code_of(page.read_text()), cwd=tmp_path)


@pytest.mark.cluster
def test_dask_examples(tmp_path):
    run_python(code_of(CLUSTERS.read_text().partition("## Spark")[0]), cwd=tmp_path)


@pytest.mark.cluster
@pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java")
def test_spark_recipe_fits_predicts_and_saves(tmp_path, monkeypatch):
    pytest.importorskip("pyspark")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    checks = """
import numpy as np, xgboost, boostloss
on_spark = np.array([row.probability[1] for row in predictions.collect()])
stock = xgboost.Booster(model_file="model.json").inplace_predict(X)
np.testing.assert_allclose(on_spark, stock, atol=1e-6)
loss = boostloss.BetaLoss(6, 14)
single = boostloss.xgboost.train({"max_depth": 1}, xgboost.DMatrix(X, y), 50, loss=loss)
plain = xgboost.XGBClassifier(max_depth=1, n_estimators=50).fit(X, y).predict_proba(X)[:, 1]
assert np.abs(stock - single.inplace_predict(X)).mean() < 0.5 * np.abs(stock - plain).mean()
"""
    prelude = "import os, sys; os.environ['PYSPARK_PYTHON'] = sys.executable\n"
    run_python(
        prelude + code_of(CLUSTERS.read_text().partition("## Spark")[2]) + checks, cwd=tmp_path
    )


def test_docstring_examples():
    modules = pkgutil.walk_packages(boostloss.__path__, "boostloss.")
    results = [doctest.testmod(importlib.import_module(module.name)) for module in modules]
    assert sum(result.attempted for result in results) > 10
    assert not any(result.failed for result in results)


def test_reference_covers_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text()
    modules = ("dask", "datasets", "lightgbm", "plots", "xgboost")
    names = [*boostloss.__all__]
    names += [
        f"{module}.{name}" for module in modules for name in getattr(boostloss, module).__all__
    ]
    assert [name for name in names if not re.search(rf"`{name}[(`]", reference)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_main_example(capsys):
    runpy.run_path(ROOT / "examples" / "compare_losses.py", run_name="__main__")
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[2:]]
    assert len(rows) == 8
    assert [row[5] for row in rows if (row[0], row[2]) == ("simulation", "1")] == ["better"] * 2


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_notebooks_run_and_are_stored_with_figures(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    fresh = runpy.run_path(ROOT / "notebooks" / "rebuild.py")["executed"](path)
    for notebook in (fresh, json.loads(path.read_text())):
        outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", ())]
        assert any("image/png" in output.get("data", ()) for output in outputs)
        assert [output for output in outputs if output.get("name") == "stderr"] == []
