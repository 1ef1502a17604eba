"""A model file gives the model that was saved, or a clear error. It never ends the process."""

import codecs
import contextlib
import json
import re
import runpy
import struct
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from host_adapters import HOSTS, LOSS, LightGBM, X, XGBoost, Y, train
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from support import DATA, ROOT, run_python

from boostloss import load_classifier, to_probability_model, training_record
from boostloss.hosts.lightgbm.model import completed

FRAME = pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical(np.digitize(X[:, 1], [-1, 0, 1]))})
FORMATS = [(host, host.file) for host in HOSTS] + [(XGBoost(), "model.ubj")]
each_format = pytest.mark.parametrize(("host", "name"), FORMATS, ids=[name for _, name in FORMATS])


def saved(host, path, params=None):
    small = {"depth" if host.name == "catboost" else "max_depth": 2}
    model = train(host, small | (params or {}), host.data(FRAME), rounds=3)
    model.save_model(str(path))
    return model


@each_format
def test_a_file_that_is_cut_off_anywhere_is_refused(host, name, tmp_path):
    path = tmp_path / name
    saved(host, path)
    whole = path.read_bytes().rstrip()
    ends = np.linspace(0, len(whole) - 1, 60, dtype=int)
    for end in [*ends, *range(len(whole) - 60, len(whole))]:
        path.write_bytes(whole[:end])
        with pytest.raises(ValueError, match=rf"{name}.*(cut off|is empty|holds no boostloss)"):
            load_classifier(path)


@each_format
@pytest.mark.parametrize("share", [0, 0.2])
def test_a_damaged_file_is_not_continued(host, name, share, tmp_path):
    path = tmp_path / name
    saved(host, path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=rf"{name}' is damaged or cut off"):
        train(host, data=host.data(FRAME), **{host.previous: path})
    with pytest.raises(FileNotFoundError):
        train(host, data=host.data(FRAME), **{host.previous: tmp_path / "none"})


NOT_FINITE = [np.nan, np.inf, -np.inf]


@pytest.mark.parametrize("value", NOT_FINITE)
@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
@pytest.mark.parametrize("params", [{}, {"booster": "gblinear"}], ids=["trees", "linear"])
@pytest.mark.filterwarnings("ignore")
def test_an_xgboost_leaf_that_is_no_number_is_refused(params, name, value, tmp_path):
    model = train(XGBoost(), params, rounds=3)
    document = json.loads(model.save_raw("json"))
    forest = document["learner"]["gradient_booster"]["model"]
    numbers = forest["weights"] if params else forest["trees"][1]["split_conditions"]
    leaf, numbers[-1] = numbers[-1], value
    in_ubj = bytes(model.save_raw("ubj")).replace(struct.pack(">f", leaf), struct.pack(">f", value))
    (tmp_path / name).write_bytes(json.dumps(document).encode() if "json" in name else in_ubj)
    with pytest.raises(ValueError, match=r"damaged.*NaN or infinite"):
        load_classifier(tmp_path / name)


@pytest.mark.parametrize("value", [*NOT_FINITE, "1e999"])
@pytest.mark.parametrize("key", ["leaf_value", "leaf_const", "leaf_coeff"])
def test_a_lightgbm_leaf_that_is_no_number_is_refused(key, value, tmp_path):
    text = train(LightGBM(), {"linear_tree": True}, rounds=3).model_to_string()
    (tmp_path / "model.txt").write_text(re.sub(rf"{key}=\S+", f"{key}={value}", text, count=1))
    with pytest.raises(ValueError, match=r"damaged.*NaN or infinite"):
        load_classifier(tmp_path / "model.txt")


@pytest.mark.parametrize("value", NOT_FINITE)
@pytest.mark.parametrize("host", HOSTS[2:], ids=lambda host: host.name)
def test_a_catboost_leaf_or_bias_that_is_no_number_is_refused(host, value, tmp_path):
    model, path = train(host, rounds=3), tmp_path / host.file
    model.set_scale_and_bias(1, 0.375)
    model.save_model(str(path))
    whole = path.read_bytes()
    for number in (model.get_leaf_values()[0], 0.375):
        path.write_bytes(whole.replace(struct.pack("<d", number), struct.pack("<d", value)))
        with pytest.raises(ValueError, match=r"damaged.*(NaN or infinite|Invalid bias)"):
            load_classifier(path)


def damaged(whole, generator):
    content, place = bytearray(whole), generator.integers(len(whole))
    match generator.integers(4):
        case 0:
            content[place] ^= 1 << generator.integers(8)
        case 1:
            del content[place : place + generator.integers(1, 40)]
        case 2:
            content[place : place + 32] = bytes(len(content[place : place + 32]))
        case 3:  # Counts and indices are small numbers: digits in a text, or else single bytes.
            pattern = rb"(?<![\d.])\d(?![\d.])" if whole.isascii() else rb"[\x01-\x10](?=\0)"
            place = generator.choice([found.start() for found in re.finditer(pattern, whole)])
            others = [b"0", b"2", b"-3", b"99999"] if whole.isascii() else [b"\0", b"\2", b"\xf0"]
            content[place : place + 1] = others[generator.integers(len(others))]
    return content


def load_damaged_copies(folder):
    """Prints how many were refused. A changed leaf or name cannot be told from a true one."""
    generator = np.random.default_rng(0)
    for path in sorted(Path(folder).iterdir()):
        whole, refused = path.read_bytes(), 0
        for _ in range(200):
            path.write_bytes(damaged(whole, generator))
            try:
                model = load_classifier(path)
            except ValueError as error:
                refused += bool(re.search("damaged|not a model|newer", str(error)))
                continue
            with contextlib.suppress(Exception):  # A column may have another name now.
                model.predict(FRAME)
        print("refused", refused)


def test_no_damage_ends_the_process(tmp_path):
    for host, name in FORMATS:
        saved(host, tmp_path / name)
    saved(LightGBM(), tmp_path / "linear.txt", {"linear_tree": True})
    for host in HOSTS[2:]:
        saved(host, tmp_path / "uneven.cbm", {"grow_policy": "Depthwise"})
    code = "import sys; sys.path += sys.argv[2:]; import test_model_files as tests\n"
    code += "tests.load_damaged_copies(sys.argv[1])"
    printed = run_python(code, tmp_path, ROOT / "tests", ROOT / "tests" / "hosts")
    counts = list(map(int, re.findall(r"refused (\d+)", printed)))
    assert len(counts) == len(list(tmp_path.iterdir()))
    assert min(counts) > 70


@pytest.mark.parametrize("host", HOSTS[:2], ids=lambda host: host.name)
@pytest.mark.parametrize("start", [b"", codecs.BOM_UTF8])
@pytest.mark.filterwarnings("ignore:.*only by their codes")
def test_a_file_that_passed_through_windows_is_the_same_model(host, start, tmp_path):
    path = tmp_path / host.file
    model = saved(host, path)
    path.write_bytes(start + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    loaded, reordered = load_classifier(path), FRAME.astype({"kind": int}).astype(FRAME.dtypes)
    assert loaded.cutoff_ == LOSS.cutoff
    assert_allclose(loaded.predict_proba(reordered)[:, 1], host.predict(model, FRAME), atol=1e-6)
    if host.name == "lightgbm":
        assert loaded.booster_.pandas_categorical == [[0, 1, 2, 3]]
        continued = train(host, data=host.data(FRAME), rounds=2, init_model=path)
        assert continued.current_iteration() == 5


LATER = {
    "xgboost": (rb'"version":\[\d+', b'"version":[99'),
    "lightgbm": (rb"version=v\d", b"version=v99"),
    "catboost": (b"Model_v1", b"Model_v9"),
}


@pytest.mark.parametrize("host", HOSTS, ids=lambda host: host.name)
def test_a_file_in_an_unknown_later_format_is_refused(host, tmp_path):
    path = tmp_path / host.file
    saved(host, path)
    path.write_bytes(re.sub(*LATER[host.name], path.read_bytes()))
    with pytest.raises(ValueError, match=r"9.*newer.*[Uu]pgrade"):
        load_classifier(path)


WRITER = runpy.run_path(DATA / "make_xgboost_versions.py")


@pytest.mark.parametrize("kind", WRITER["KINDS"])
@pytest.mark.parametrize("version", ["2.1.4", "3.3.0", "3.5.0"])
@pytest.mark.filterwarnings("ignore:.*(dart|gblinear|old encoding).*deprecated")
@pytest.mark.filterwarnings("ignore:.*only by their codes")
def test_a_file_of_another_xgboost_gives_the_margins_that_it_gave_there(version, kind):
    path, (features, _) = WRITER["FOLDER"] / f"{version}-{kind}", WRITER["rows"](kind)
    if kind == "categories.ubj" and version > "3.1" > xgboost.__version__:
        with pytest.raises(ValueError, match=r"newer than the installed.*Upgrade XGBoost"):
            load_classifier(path)
        return
    expected = json.loads(path.with_name(f"{version}-margins.json").read_text())[kind]
    probability = load_classifier(path).predict_proba(features[::7])[:, 1]
    assert_allclose(logit(probability), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:No tree split")
def test_a_file_of_a_newer_xgboost_is_continued_from_its_own_margins():
    path, (features, labels) = WRITER["FOLDER"] / "3.5.0-plain.ubj", WRITER["rows"]("plain.ubj")
    expected = json.loads(path.with_name("3.5.0-margins.json").read_text())["plain.ubj"]
    data = xgboost.DMatrix(features, labels)
    continued = train(XGBoost(), {"learning_rate": 1e-9}, data, 1, xgb_model=path)
    assert_allclose(continued.predict(data, output_margin=True)[::7], expected, atol=1e-5)


def test_a_backslash_in_a_name_survives_conversion_and_a_file(tmp_path):
    names = ["C:\\users", "\\u00e9", "é", 'a"b', "tab\t"]
    bare = xgboost.train({}, xgboost.DMatrix(X, Y, feature_names=names), 2)
    to_probability_model(bare, loss=LOSS).save_model(tmp_path / "model.ubj")
    assert load_classifier(tmp_path / "model.ubj").booster_.feature_names == names


def test_lightgbm_text_without_parameters_gets_the_record(tmp_path):
    bare = LightGBM().bare({})
    text = re.sub(r"(?s)\nparameters:\n.*end of parameters\n", "", bare.model_to_string())
    converted = to_probability_model(lightgbm.Booster(model_str=text), loss=LOSS)
    converted.save_model(tmp_path / "model.txt")
    assert training_record(load_classifier(tmp_path / "model.txt")).loss == LOSS
    assert_array_equal(converted.predict(X, raw_score=True), bare.predict(X))


@pytest.mark.parametrize("line", ["feature_names", "leaf_value", "shrinkage"])
def test_an_edit_of_lightgbms_text_that_matches_nothing_is_an_error(line):
    text = LightGBM().bare({}).model_to_string().replace(f"\n{line}=", "\nrenamed=")
    with pytest.raises(ValueError, match=f"no line like.*{line}"):
        completed(text, 1.0, None)
