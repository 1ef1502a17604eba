"""Find the module that reads the trees of a booster's host."""

from importlib import import_module

from boostloss.additive.ensemble import CategoryNames, Ensemble
from boostloss.hosts import host_name


def read_ensemble(booster: object, estimator: object, categories: CategoryNames) -> Ensemble:
    """Read a booster's trees, and raise ValueError if they are not additive.

    ``estimator`` holds the settings that a booster does not store, and may be the booster itself.
    ``categories`` are those that the caller knows of, as not every host stores their names.
    """
    module = import_module(f"boostloss.additive.{host_name(booster)}")
    ensemble: Ensemble = module.read_trees(booster, estimator, categories)
    return ensemble
