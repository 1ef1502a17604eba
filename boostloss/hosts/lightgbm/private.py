"""These have moved to boosting/lightgbm/private.py."""

from boostloss.boosting.lightgbm.private import is_early_stopping as is_early_stopping
from boostloss.boosting.lightgbm.private import mark_objective as mark_objective
