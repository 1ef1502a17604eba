"""These have moved to boosting/lightgbm/params.py."""

from boostloss.boosting.lightgbm.params import ALIASES as ALIASES
from boostloss.boosting.lightgbm.params import check_constraints as check_constraints
from boostloss.boosting.lightgbm.params import check_params as check_params
from boostloss.boosting.lightgbm.params import given as given
from boostloss.boosting.lightgbm.params import is_on as is_on
from boostloss.boosting.lightgbm.params import metric_names as metric_names
from boostloss.boosting.lightgbm.params import names_a_metric as names_a_metric
from boostloss.boosting.lightgbm.params import value_of as value_of
from boostloss.boosting.lightgbm.params import without as without
