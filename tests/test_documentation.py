"""Everything that the manual shows must run."""

import ast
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


# The stored notebooks are full runs. The test runs every cell too, on fewer rows, rounds and draws.
SMALLER = {
    "1-target-a-cutoff": {"        400,": "        10,"},
    "2-when-does-tailoring-pay": {
        "range(20)": "range(1)",
        "range(2)": "range(1)",
        "28_000": "2_000",
        "20_000": "1_500",
        "40_000": "2_000",
        "n_estimators=300": "n_estimators=5",
    },
    "3-high-risk-patients": {"ShuffleSplit(200": "ShuffleSplit(2"},
    "4-why-not-accuracy": {
        "100_000": "5_000",
        "40_000": "2_000",
        '"num_boost_round": 200': '"num_boost_round": 10',
    },
}


def code_cells(path):
    return [cell for cell in json.loads(path.read_text())["cells"] if cell["cell_type"] == "code"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_notebooks_run(path, tmp_path, monkeypatch, capsys):
    # A kernel for each notebook would spend most of its time importing and compiling.
    import matplotlib.pyplot as plt

    code = "\n".join("".join(cell["source"]) for cell in code_cells(path))
    for old, new in SMALLER.get(path.stem, {}).items():
        assert old in code
        code = code.replace(old, new)
    monkeypatch.chdir(tmp_path)
    plt.close("all")
    # Interactive mode shows the value of each expression, as a notebook shows a cell's last.
    exec(compile(ast.Interactive(ast.parse(code).body), path.name, "single"), {})
    assert plt.get_fignums()
    plt.close("all")
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_notebooks_are_stored_as_one_clean_run_with_figures(path):
    cells = code_cells(path)
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert [each for each in outputs if each.get("name") == "stderr" or "traceback" in each] == []
