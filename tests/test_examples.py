"""The examples in docstrings, and that each documented call explains its arguments."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest

import unpatch
from unpatch.demo import write_demo_pictures

SOURCE = Path(unpatch.__file__).parent
WITH_EXAMPLES = sorted(path for path in SOURCE.rglob("*.py") if ">>> " in path.read_text())


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.stem)
def test_the_examples_give_what_they_show(path, tmp_path, monkeypatch):
    monkeypatch.chdir(write_demo_pictures(tmp_path))
    module = import_module(".".join(path.relative_to(SOURCE.parent).with_suffix("").parts))
    failed, tried = doctest.testmod(module, extraglobs={"unpatch": unpatch})
    assert (failed, tried > 0) == (0, True)


def test_each_function_in_the_reference_names_its_arguments():
    page = (Path(__file__).parents[1] / "docs/api.md").read_text()
    functions = list(filter(inspect.isfunction, map(pkgutil.resolve_name, re.findall(r"^::: (\S+)", page, re.M))))
    assert len(functions) > 30
    unexplained = [
        (function.__name__, name)
        for function in functions
        for name in inspect.signature(function).parameters
        if not re.search(rf"`{name}`|\b{name}:|with these arguments", function.__doc__)
    ]
    assert unexplained == []
