"""Pretrained networks, each with its preprocessing. `records` and `weights` load no torch."""
