"""Fitting and exporting detectors."""
