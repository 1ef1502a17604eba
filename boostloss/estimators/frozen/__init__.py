"""A model that is trained already, for which only the decision is learned."""
