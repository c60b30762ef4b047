"""Ranks, devices and threads, and the products that are shared among them."""
