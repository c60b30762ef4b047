"""Variational Monte Carlo: pure functions of a state and of one rank's samples."""
