"""The constants that the search was tuned with. benchmarks/ measures what they are for."""

# Folds
FEWEST_OF_A_CLASS = 20  # With fewer, a validation split says nothing.
N_FOLDS = 4
ENOUGH_VALIDATION_ROWS = 10_000
# Trees of the hosts' default size lost up to 3% when 65,000 rows chose their loss. So a sample is
# only that small if it keeps nearly all that the rows can tell, as it does if one class is rare.
ENOUGH_TRAINING_ROWS = 200_000
FEWEST_TRAINING_ROWS = 60_000
HARMLESS_GROWTH = 1.1
SMALLEST_SAMPLE = 0.25
LARGEST_SAMPLE = 0.8  # A larger one would save too little time.

# Candidates
WIDTHS = (1.0, 0.7, 0.5)
BLEND = 0.02  # It keeps a gradient on rows far from the cutoff.
GAIN_OF_A_NARROW_LOSS = 0.6  # A wider loss has a gradient at the base rate, and starts there.

# Judging
JUDGING_WIDTH = 0.3  # The cost averaged over nearby cutoffs is steadier than the cost at one.
EVIDENCE = 1.0  # The standard errors by which another candidate must beat log-loss.
# A model that does much better on its training rows lacks data rather than capacity. Tailoring
# seldom helps then, and each candidate's best round flatters it on the rows that chose that round.
EVIDENCE_IF_OVERFITTING = 3.0
OVERFITTING_GAP = 0.12  # as a share of the avoidable cost in validation
ROWS_TO_MEASURE_OVERFITTING = 50_000

# Short cuts
HOPELESS = 2.0  # standard errors behind the lead that would win in the end
FEWEST_OF_A_CLASS_TO_DROP = 50  # With fewer, a standard error is too rough.
RIVALS_AFTER_FIRST_FOLD = 2  # Only one goes on after that.
DEFAULT_PATIENCE = 50
# Where log-loss overfits, the bolder rivals pass their best round sooner, and do not come back.
IMPATIENCE = 3

# Budgets
FEWEST_FLAGGED = 10  # A threshold that rests on fewer validation rows is mostly noise.
ENOUGH_OF_A_BUDGET = 0.8
