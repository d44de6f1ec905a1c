"""Optimising adversarial patches."""
