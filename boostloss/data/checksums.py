"""Import these from `boostloss.data.inputs`."""

from boostloss.data.inputs import checksums_of, known_categories

__all__ = ["checksums_of", "known_categories"]
