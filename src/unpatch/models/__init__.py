"""Pretrained networks, each with its own preprocessing."""
