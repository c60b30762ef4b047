"""Variational Monte Carlo: sampling, summing, projecting, local estimators and the step."""
