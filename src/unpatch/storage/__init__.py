"""Whole-or-absent writes, journals and tables."""
