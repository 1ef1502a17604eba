"""Rows in time order: public data sets, and simulated drift. benchmarks/README.md credits each."""

import numpy as np
import pandas as pd
from real_data import _from_r, _prepared, bank
from scipy.special import expit

MOST_ROWS = 18_000


def _ordered(features, y, time):
    order = np.argsort(np.asarray(time), kind="stable")
    X, y = _prepared(features, y)
    return _thinned(X[order], y[order])


def _thinned(X, y):
    kept = np.sort(np.random.default_rng(0).permutation(len(y))[:MOST_ROWS])
    return X[kept], y[kept]


def marketing():
    X, y = bank()  # The file is in the order of the calls.
    return _thinned(X, y)


def all_marketing():
    return bank()


def flights():
    frame = _from_r("nycflights13", "flights").dropna(subset="arr_delay")
    day = pd.to_datetime(frame[["year", "month", "day"]])
    known = frame[["sched_dep_time", "sched_arr_time", "distance", "carrier", "origin"]]
    return _ordered(known.assign(weekday=day.dt.weekday), frame.arr_delay > 15, day)


def crashes():
    frame = _from_r("DAAG", "nassCDS").query("injSeverity <= 4")
    known = "dvcat airbag seatbelt frontal sex ageOFocc yearVeh occRole deploy"
    return _ordered(frame[known.split()], frame.injSeverity >= 3, frame.yearacc)


def hotel():
    frame = _from_r("modeldata", "hotel_rates")
    unknown = ["arrival_date", "arrival_date_num", "country", "agent", "company"]
    y = frame.pop("required_car_parking_spaces") > 0
    return _ordered(frame.drop(columns=unknown), y, frame.arrival_date_num)


def films():
    frame = _from_r("ggplot2movies", "movies")
    leaks = ["title", "rating", *(f"r{stars}" for stars in range(1, 11))]
    return _ordered(frame.drop(columns=leaks), frame.rating >= 7, frame.year)


def bird_strikes():
    frame = _from_r("openintro", "birds")
    known = "phase_of_flt ac_mass num_engs time_of_day height speed sky birds_struck"
    day = pd.to_datetime(frame.date, format="%m/%d/%Y %H:%M:%S")
    return _ordered(frame[known.split()], frame.effect.notna(), day)


def wages():
    frame = _from_r("stevedata", "gss_wages").dropna(subset="realrinc")
    y = frame.pop("realrinc") > 35_000
    return _ordered(frame.drop(columns="occ10"), y, frame.year)


def rain():
    frame = _from_r("nycflights13", "weather")
    later = frame.groupby("origin").precip.shift(-3)
    known = "origin hour temp dewp humid wind_dir wind_speed precip pressure visib"
    return _ordered(frame[known.split()], later > 0, frame.time_hour)


def covid():
    frame = _from_r("medicaldata", "covid_testing").query("result != 'invalid'")
    known = "gender demo_group age drive_thru_ind orderset payor_group patient_class col_rec_tat"
    return _ordered(frame[known.split()], frame.result == "positive", frame.pan_day)


def vocabulary():
    frame = _from_r("carData", "GSSvocab").dropna(subset="vocab")
    known = frame[["gender", "nativeBorn", "age", "educ"]]
    return _ordered(known, frame.vocab >= 9, frame.year)


def _simulation(log_odds, moved=0.0, seed=0):
    """``log_odds`` takes the features and the time, which runs from 0 to 1."""

    def rows():
        generator = np.random.default_rng(seed)
        time = np.linspace(0, 1, MOST_ROWS)
        X = generator.normal(size=(MOST_ROWS, 8))
        X[:, 0] += moved * time
        return X, generator.binomial(1, expit(log_odds(X, time)))

    return rows


def _signal(X):
    return X @ np.linspace(0.7, 0, 8) + 0.6 * X[:, 1] * X[:, 2]


def steady_rows(n_rows, seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, 4))
    return X, generator.binomial(1, expit(-2.2 + X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * X[:, 3]))


_REAL = marketing, all_marketing, flights, crashes, hotel, films
_REAL += bird_strikes, wages, rain, covid, vocabulary
IN_TIME_ORDER = {load.__name__: load for load in _REAL} | {
    "steady": _simulation(lambda X, t: _signal(X) - 2),
    "rising rate": _simulation(lambda X, t: _signal(X) - 4.5 + 3.5 * t, seed=1),
    "turning slopes": _simulation(lambda X, t: _signal(X) - 2 + (2 * t - 1) * X[:, 7], seed=2),
    "falling rate": _simulation(lambda X, t: _signal(X) - 0.5 - 2.5 * t, seed=3),
    "jump": _simulation(lambda X, t: _signal(X) - 3 + 1.5 * (t > 0.5), seed=4),
    "moving feature": _simulation(lambda X, t: _signal(X) - 2.5, moved=2.0, seed=5),
}
