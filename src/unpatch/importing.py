"""The user's own code, named as module:attribute."""

import importlib
import re
import sys
from pathlib import Path
from typing import Any

from unpatch.errors import UnpatchError


def is_named_object(text: str) -> bool:
    return re.fullmatch(r"[\w.]+:\w+", text) is not None


def import_named(name: str) -> Any:
    module, _, attribute = name.partition(":")
    sys.path.append(str(Path.cwd()))  # As `python -m` would have it.
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise UnpatchError(f"{name} cannot be imported ({error})") from error
