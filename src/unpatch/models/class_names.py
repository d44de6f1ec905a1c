"""From the ways people name a class to its index in a model's output."""

from collections import defaultdict
from collections.abc import Sequence

from timm.data import ImageNetInfo

from unpatch.errors import UnpatchError

IMAGENET_CLASSES = 1000


def plain(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())


class ClassNames:
    """A model with 1,000 classes is taken to be ImageNet's, unless it names them otherwise."""

    def __init__(self, count: int, names: Sequence[str] = ()) -> None:
        self.count, self.names = count, list(names)
        self._indices: dict[str, set[int]] = defaultdict(set)
        spellings = [self.names]
        if count == IMAGENET_CLASSES and (not names or names[0].startswith(("tench", "LABEL_"))):
            imagenet = ImageNetInfo()
            self.names = [imagenet.index_to_description(index) for index in range(count)]
            spellings += [self.names, imagenet.label_names()]
        for spelling in spellings:
            for index, name in enumerate(spelling):
                for form in (name, *name.split(",")):
                    self._indices[plain(form)].add(index)

    def knows(self, label: str) -> bool:
        return plain(label) in self._indices or _whole_number(label) is not None

    def index(self, label: str) -> int:
        """Of a class's name, WordNet id or index."""
        number = _whole_number(label)
        matches = self._indices.get(plain(label)) or ({number} if number is not None and number < self.count else set())
        if len(matches) > 1:
            raise UnpatchError(f"the label {label!r} fits the classes {sorted(matches)}; give its index or WordNet id")
        if not matches:
            raise UnpatchError(f"the model has no class {label!r} (its indices run from 0 to {self.count - 1})")
        return next(iter(matches))

    def name(self, index: int) -> str:
        return self.names[index].partition(",")[0] if index < len(self.names) else f"class {index}"


def _whole_number(label: str) -> int | None:
    digits = label.removesuffix(".0")  # as pandas writes a column with a gap in it
    return int(digits) if digits.isdecimal() else None
