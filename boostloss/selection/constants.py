"""The constants that the search was tuned with. benchmarks/ measures what they are for."""

# Folds
FEWEST_OF_A_CLASS = 20  # With fewer, a validation split says nothing.
N_FOLDS = 3
ENOUGH_VALIDATION_ROWS = 10_000
# A sample may have this few training rows if it is hardly noisier than all the rows, as when it
# keeps the whole of a rare class.
FEWEST_TRAINING_ROWS = 60_000
HARMLESS_NOISE_FACTOR = 1.1
SMALLEST_SAMPLE = 0.25
LARGEST_SAMPLE = 0.8  # A larger one would save too little time.
MANY_GROUPS = 200

# Drift
# A base rate drifts if a fold's differs from its training's by both of these.
DRIFT_ERRORS = 4.0  # standard errors
NOTABLE_DRIFT = 0.2  # in log-odds
FEWEST_EVENTS_TO_SEE_DRIFT = 5

# Candidates
WIDTH = 0.5  # Trying a second width saved 0.1% of the cost, for a third more time.
BLEND = 0.02  # It keeps a gradient on rows far from the cutoff.
CHECKPOINT_RATIO = 0.6  # Each checkpoint has this share of the rounds of the one above it.
FEWEST_ROUNDS = 3

# Choosing
SMOOTHING_WIDTH = 0.3  # The cost averaged over nearby cutoffs is steadier than the cost at one.
ERRORS_TO_WIN = 1.0  # A challenger must beat the baseline by this many standard errors.
# Fewer rounds need more evidence, since a trial has fewer rows than the final model and so overfits
# sooner.
ERRORS_TO_TRUNCATE = 2.0
# A challenger is dropped once it is this many standard errors short of winning.
FUTILITY = 2.0
FEWEST_OF_A_CLASS_TO_DROP = 50  # With fewer, a standard error is too rough.

# Calibrations and thresholds
FEWEST_FLAGGED = 10  # A threshold that rests on fewer validation rows is mostly noise.
FEWEST_EFFECTIVE_ROWS = 3  # With fewer beyond it, a weighted threshold overshoots by 15% or more.
LEAST_TRAINING_SHARE = 0.6  # A trial on fewer of the rows does not resemble the final model.
ROWS_TO_MATCH_SCALES = 20_000
NO_SPREAD = 1e-9
# A trial memorises its fewer rows more, so only this power of the change in their margins' spread
# carries over to new rows. With all of it, trees that overfit spend a small budget 15% too freely.
STRETCH_ON_NEW_ROWS = 0.75
OVERFITTING_DISTANCE = 0.1  # This is the Kolmogorov-Smirnov distance of seen from unseen margins.
LARGE_TIE = 0.1  # A tie is large if it holds this share of the rows that a target allows.
ENOUGH_OF_A_BUDGET = 0.8
# Under calibrate="auto", a log-loss model is left alone unless its log-odds are off by this much.
# The trials overfit more than the final model does, so theirs must be further off.
FROZEN_TOLERANCE = 0.15
TRIAL_TOLERANCE = 0.4
TAILORED_ERRORS = 2.0  # A tailored decision moves only if it is off by so many standard errors.
HELD_OUT_SHARE = 0.25  # This share of the rows is set aside for a threshold with a guarantee.
