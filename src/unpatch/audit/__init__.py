"""A model under patches and noise, with and without the defence."""

from unpatch.attack.printable import Recipe
from unpatch.attack.victim import Victim
from unpatch.audit.adaptive import AdaptiveResult, adaptive_attack
from unpatch.audit.attacking import write_attack
from unpatch.audit.conditions import Conditions
from unpatch.audit.results import Audit, Row
from unpatch.audit.running import audit
from unpatch.models.compute import Compute
from unpatch.models.preprocessing import Preprocessing

__all__ = [
    "AdaptiveResult",
    "Audit",
    "Compute",
    "Conditions",
    "Preprocessing",
    "Recipe",
    "Row",
    "Victim",
    "adaptive_attack",
    "audit",
    "write_attack",
]
