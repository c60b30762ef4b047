"""Operators on spins 1/2, the spaces that they act in, and the moves through those spaces."""
