"""The whole paper in one run."""

from unpatch.reproduce.plan import Plan
from unpatch.reproduce.running import reproduce

__all__ = ["Plan", "reproduce"]
