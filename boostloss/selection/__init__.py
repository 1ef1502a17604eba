"""Choose a loss, a learning rate and a number of rounds on validation rows.

The search sees a model only through a `Trainer`, so it serves boosted trees and short cards alike.
Other packages import the names below from here.
"""

from boostloss.selection.candidates import Request
from boostloss.selection.folds import Folds, class_sizes
from boostloss.selection.new_rows import StandIns, rescaled
from boostloss.selection.search import Choice, search
from boostloss.selection.settings import FEWEST_OF_A_CLASS
from boostloss.selection.smoothed_cost import Aim, Outcome, judging_loss
from boostloss.selection.splitting import splits_of
from boostloss.selection.trials import Option, Trials

__all__ = [
    "FEWEST_OF_A_CLASS",
    "Aim",
    "Choice",
    "Folds",
    "Option",
    "Outcome",
    "Request",
    "StandIns",
    "Trials",
    "class_sizes",
    "judging_loss",
    "rescaled",
    "search",
    "splits_of",
]
