"""Work on a trained model of any host."""

from boostloss.hosts._models import to_probability_model, training_record

__all__ = ["to_probability_model", "training_record"]
