"""From a loss to the callables that hosts take. Imports no host."""
