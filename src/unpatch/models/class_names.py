"""From the ways people name a class to its index in a model's output."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from timm.data import ImageNetInfo

from unpatch.errors import UnpatchError

IMAGENET_CLASSES = 1000
_VOC_TO_COCO = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
    "tv monitor": "tv",
}


def plain(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())


def category(name: str) -> str:
    """An object's class in COCO's spelling, which VOC's and Darknet's differ from."""
    return _VOC_TO_COCO.get(plain(name), plain(name))


def are_imagenets(count: int, names: Sequence[str]) -> bool:
    """A model with 1,000 classes is taken to be ImageNet's, unless it names them otherwise."""
    return count == IMAGENET_CLASSES and (not names or names[0].startswith(("tench", "LABEL_")))


class ClassNames:
    def __init__(self, count: int, names: Sequence[str] = ()) -> None:
        self.count = count
        self.names = list(names)
        self.are_imagenets = are_imagenets(count, names)
        if self.are_imagenets:
            synsets: list[str | None] = list(_imagenet())
            self.names = list(_imagenet().values())
        else:
            synsets = list(map(_synset_named, names))
        # A whole name outranks one of several synonyms: "missile" is a class, and so is "projectile, missile".
        self._whole: dict[str, set[int]] = defaultdict(set)
        self._synonyms: dict[str, set[int]] = defaultdict(set)
        for spelling in (names, synsets, [synset and _imagenet()[synset] for synset in synsets]):
            for index, name in enumerate(spelling):
                for form in name.split(",") if name else ():
                    self._whole[plain(name or "")].add(index)
                    self._synonyms[plain(form)].add(index)

    def knows(self, label: str) -> bool:
        return plain(label) in self._whole or plain(label) in self._synonyms or _whole_number(label) is not None

    def index(self, label: str) -> int:
        """Of a class's name, WordNet id or index."""
        number = _whole_number(label)
        numbered = {number} if number is not None and number < self.count else set()
        matches = self._whole.get(plain(label)) or self._synonyms.get(plain(label)) or numbered
        if len(matches) > 1:
            raise UnpatchError(f"the label {label!r} fits the classes {sorted(matches)}; give its index or WordNet id")
        if not matches:
            raise UnpatchError(f"the model has no class {label!r} (its indices run from 0 to {self.count - 1})")
        return next(iter(matches))

    def name(self, index: int) -> str:
        name = self.names[index] if index < len(self.names) else f"class {index}"
        return _imagenet().get(name, name).partition(",")[0]


@cache
def _imagenet() -> dict[str, str]:
    """Descriptions by WordNet id, in the order of the classes."""
    return ImageNetInfo().label_descriptions(as_dict=True)


@cache
def _synsets_by_name() -> dict[str, list[str]]:
    synsets = defaultdict(list)
    for synset, description in _imagenet().items():
        for name in {synset, plain(description), plain(description.partition(",")[0])}:
            synsets[name].append(synset)
    return synsets


def _synset_named(name: str) -> str | None:
    """For a model whose classes are some of ImageNet's, under names of its own."""
    synsets = _synsets_by_name().get(plain(name), [])
    return synsets[0] if len(synsets) == 1 else None


def _whole_number(label: str) -> int | None:
    digits = label.removesuffix(".0")  # as pandas writes a column with a gap in it
    return int(digits) if digits.isdecimal() else None
