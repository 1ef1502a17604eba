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
MANY_GROUPS = 200

# Drift
# A base rate drifts if a fold's differs from its training's by both of these.
DRIFT_ERRORS = 4.0  # standard errors
NOTABLE_DRIFT = 0.2  # in log-odds
FEWEST_EVENTS_TO_SEE_DRIFT = 5

# Candidates
WIDTHS = (1.0, 0.7, 0.5)
BLEND = 0.02  # It keeps a gradient on rows far from the cutoff.
STAGE_RATIO = 0.6  # Each cut that is tried keeps this share of the rounds of the one before.
FEWEST_ROUNDS = 3

# Judging
JUDGING_WIDTH = 0.3  # The cost averaged over nearby cutoffs is steadier than the cost at one.
EVIDENCE = 1.0  # The standard errors by which any rival must beat the user's own model.
EVIDENCE_TO_CUT = 2.0  # A trial has fewer rows than the final model, and so overfits sooner.
EVIDENCE_IF_DRIFTING = 3.0  # The next period differs from these by more than chance.
EVIDENCE_AT_WORST = 1.0  # On the latest rows alone, and at the other base rates that were seen.
# A model that does much better on its training rows lacks data rather than capacity. Tailoring
# seldom helps then, and each candidate's best round flatters it on the rows that chose that round.
EVIDENCE_IF_OVERFITTING = 3.0
OVERFITTING_GAP = 0.12  # as a share of the avoidable cost in validation
ROWS_TO_MEASURE_OVERFITTING = 20_000

# Short cuts
HOPELESS = 2.0  # standard errors behind the lead that would win in the end
FEWEST_OF_A_CLASS_TO_DROP = 50  # With fewer, a standard error is too rough.
RIVALS_AFTER_FIRST_FOLD = 2  # Only one goes on after that.
CONCLUSIVE = 4.0  # After a cut that leads by this, the later folds need not train all rounds.
PROMISING = 0.0  # Where the widest loss goes first, the others follow if it leads by this.

# Calibrations and thresholds
FEWEST_FLAGGED = 10  # A threshold that rests on fewer validation rows is mostly noise.
FEWEST_EFFECTIVE_ROWS = 3  # With fewer beyond it, a weighted threshold overshoots by 15% or more.
LEAST_TRAINING_SHARE = 0.6  # A trial on fewer of the rows does not resemble the final model.
ROWS_TO_MATCH_SCALES = 20_000
NO_SPREAD = 1e-9
LARGE_TIE = 0.1  # as a share of what a target allows
ENOUGH_OF_A_BUDGET = 0.8
MOST_OVERRUN = 0.15
HELD_OUT_SHARE = 0.25  # of the rows, for a threshold with a guarantee
