"""Everything that the manual shows must run."""

import ast
import doctest
import importlib
import inspect
import json
import pkgutil
import re
import runpy
import shutil
import sys

import numpy as np
import pytest
from support import ROOT, code_of, run_python

import boostloss

CLUSTERS = (ROOT / "docs" / "training.md").read_text().partition("## Dask")[2]
SHIPPING = ROOT / "docs" / "shipping.md"
TUTORIAL = ROOT / "docs" / "tutorial.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Examples run in this process, which spares each of them importing and compiling."""
    import matplotlib.pyplot as plt

    monkeypatch.chdir(tmp_path)
    yield tmp_path
    plt.close("all")


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if p not in (SHIPPING, TUTORIAL) and code_of(p.read_text())],
    ids=lambda page: page.name,
)
def test_pages_run_without_warnings(page, scratch, capsys):
    run_page(page, capsys)


def run_page(page, capsys):
    """What the page's code defines. Its text blocks must show what that code prints."""
    text, names = page.read_text().replace(CLUSTERS, ""), {}
    exec(compile(code_of(text), page.name, "exec"), names)
    printed = " ".join(capsys.readouterr().out.split())
    for shown in re.findall(r"^```text\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        shown = " ".join(shown.split())
        words = map(re.escape, re.split(NUMBER, shown))
        found = re.search(f"({NUMBER})".join(words), printed)
        assert found, f"{shown}\nis not in\n{printed}"
        # Figures move a little with the libraries' versions.
        assert numbers_in(shown) == pytest.approx(numbers_in(found[0]), rel=0.2, abs=0.02)
    return names


NUMBER = r"[-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?"


def numbers_in(text):
    return [float(number.replace(",", "")) for number in re.findall(NUMBER, text)]


def test_the_tutorials_figures_are_the_costs_of_its_models(scratch, capsys):
    names = run_page(TUTORIAL, capsys)
    poor, X_test = names["y_test"].to_numpy() == 1, names["X_test"]
    flags = [
        names["stumps"].predict_proba(X_test)[:, 1] > 0.1,
        names["inspect"] == 1,
        names["stumps"].predict(X_test) == 1,
    ]
    costs = [np.where(flagged, 10 * ~poor, 90 * poor).mean() for flagged in flags]
    sentence = re.search(r"cost per stone:(.*?)\.\s", TUTORIAL.read_text(), re.DOTALL)[1]
    assert numbers_in(sentence) == pytest.approx(costs, rel=0.05)
    results = list(names["comparison"].values())
    assert [result.mean for result in results] == pytest.approx(costs)
    assert results[2].verdict == "worse"


@pytest.mark.cluster
def test_dask_examples(tmp_path):
    run_python(code_of(CLUSTERS.partition("## Spark")[0]), cwd=tmp_path)


@pytest.mark.cluster
@pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java")
def test_spark_recipe_fits_predicts_and_saves(tmp_path, monkeypatch):
    pytest.importorskip("pyspark")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    checks = """
import numpy as np, xgboost, boostloss
on_spark = np.array([row.probability[1] for row in predictions.collect()])
stock = model.get_booster().inplace_predict(X)
np.testing.assert_allclose(on_spark, stock, atol=1e-6)
loss = boostloss.BetaLoss(6, 14)
single = boostloss.xgboost.train({"max_depth": 1}, xgboost.DMatrix(X, y), 100, loss=loss)
plain = xgboost.XGBClassifier(max_depth=1).fit(X, y).predict_proba(X)[:, 1]
assert np.abs(stock - single.inplace_predict(X)).mean() < 0.5 * np.abs(stock - plain).mean()
"""
    prelude = "import os, sys; os.environ['PYSPARK_PYTHON'] = sys.executable\n"
    run_python(prelude + code_of(CLUSTERS.partition("## Spark")[2]) + checks, cwd=tmp_path)


def run_examples(*, dask):
    names = [module.name for module in pkgutil.walk_packages(boostloss.__path__, "boostloss.")]
    modules = [importlib.import_module(name) for name in names if name.endswith(".dask") == dask]
    results = [doctest.testmod(module) for module in modules]
    assert sum(result.attempted for result in results) > 10
    assert not any(result.failed for result in results)


@pytest.mark.filterwarnings("ignore:More than 20 figures")
def test_docstring_examples(scratch):
    run_examples(dask=False)


@pytest.mark.cluster
def test_dask_docstring_examples(tmp_path):
    code = "from test_documentation import run_examples; run_examples(dask=True)"
    run_python(f"import sys; sys.path.append(sys.argv[1]); {code}", ROOT / "tests", cwd=tmp_path)


MODULES = ["boostloss"] + [
    f"boostloss.{name}" for name in ("catboost", "dask", "datasets", "lightgbm", "plots", "xgboost")
]
# Users get these from a function and never create them, so they list attributes, not parameters.
RESULTS = {
    *("CostCurve", "Counterexample", "Decomposition", "FitReport", "ModelResult", "Properties"),
    *("Reliability", "Report", "Scorecard", "Simulation", "Stretch", "TrainingRecord", "Verdict"),
}
# Summaries start beside the quotes, and need neither a longer summary nor a "See Also".
NOT_OUR_STYLE = {"GL01", "ES01", "SA01"}


def own_methods(public):
    """Those that boostloss defines, also in a base class."""
    for name, member in inspect.getmembers(public, inspect.isroutine):
        is_public = name == "__call__" or not name.startswith("_")
        # A method that overrides another is described where it is first defined.
        if (
            is_public
            and (member.__doc__ or not hasattr(public.__base__, name))
            and (getattr(member, "__module__", None) or "").startswith("boostloss")
        ):
            yield name


@pytest.mark.parametrize("module", MODULES)
def test_public_docstrings_pass_numpydoc(module):
    from numpydoc.validate import validate

    excused = {}
    for name in importlib.import_module(module).__all__:
        excused[f"{module}.{name}"] = {"EX01", "PR01"} if name in RESULTS else set()
        if inspect.isclass(public := getattr(sys.modules[module], name)):
            excused |= {f"{module}.{name}.{method}": {"EX01"} for method in own_methods(public)}
    errors = [
        f"{name}: {message}"
        for name, codes in excused.items()
        for code, message in validate(name)["errors"]
        if code not in NOT_OUR_STYLE | codes
    ]
    assert errors == []


@pytest.mark.parametrize("module", MODULES)
def test_help_shows_signatures_that_can_be_read(module):
    """Without postponed annotations, each ArrayLike is spelt out in 300 characters."""
    package = importlib.import_module(module)
    public = [getattr(package, name) for name in package.__all__]
    classes = filter(inspect.isclass, public)
    methods = [getattr(each, name) for each in classes for name in own_methods(each)]
    for each in filter(callable, public + methods):
        assert len(str(inspect.signature(each))) < 1000, each


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_manual_stays_short():
    assert len(PAGES) <= 12
    assert sum(len(re.findall(r"\S*\w\S*", page.read_text())) for page in PAGES) < 12_000


def test_main_example(capsys):
    runpy.run_path(ROOT / "examples" / "compare_losses.py", run_name="__main__")
    rows = re.findall(r"(stumps|deep trees) +(\S+) .*%   (.*)", capsys.readouterr().out)
    wins = [(trees, loss) for trees, loss, verdict in rows if verdict == "better"]
    assert {("stumps", "log-loss"), ("stumps", "tailored")} <= set(wins)
    assert len(rows) == 4


# The stored notebooks are full runs. The test runs every cell too, on fewer rows, rounds and draws.
SMALLER = {
    "1-target-a-cutoff": {"        200,": "        10,", "n_estimators=200": "n_estimators=10"},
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
    "6-rare-events": {"150_000": "20_000", '"n_estimators": 100': '"n_estimators": 20'},
    "5-lending": {"(4, 8, 14, 20, 30)": "(4,)", "KFold(5": "KFold(2"},
}


def code_cells(path):
    return [cell for cell in json.loads(path.read_text())["cells"] if cell["cell_type"] == "code"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.filterwarnings("ignore:Too few rows differ")  # The shrunken models may agree.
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
