"""Defences by name."""

from collections.abc import Callable

from unpatch.defences.baselines import Jpeg, LocalGradientSmoothing, Purifier
from unpatch.defences.guarding import MaskingGuard, Unpatch
from unpatch.defences.interface import Defence
from unpatch.defences.patchcleanser import PatchCleanser
from unpatch.detector import Denoising, Scanner
from unpatch.errors import UnpatchError
from unpatch.importing import import_named, is_named_object
from unpatch.media import Picture

type DefenceSpec = str | Defence | Scanner | Callable[[Picture], Picture]


def load_defence(spec: DefenceSpec, scanner: Scanner | None = None, denoising: Denoising | None = None) -> Defence:
    """Makes a defence.

    Args:
        spec: a `Defence`, a `Scanner`, a function of a picture, or a name: unpatch, guard, jpeg, lgs, patchcleanser or
            module:factory. A number after a colon gives JPEG's quality, or the patch size for masking.
        scanner: for unpatch and guard.
        denoising: likewise.

    Returns:
        The defence.

    Raises:
        UnpatchError: if the name is unknown, or the factory cannot be imported or called.
    """
    if isinstance(spec, Defence):
        return spec
    if isinstance(spec, Scanner):
        return Unpatch(spec, denoising)
    if callable(spec):
        return Purifier(getattr(spec, "__name__", type(spec).__name__), spec)
    defence = _by_name(spec, scanner, denoising)
    defence.name = spec
    return defence


def _by_name(spec: str, scanner: Scanner | None, denoising: Denoising | None) -> Defence:
    name, _, number = spec.partition(":")
    options = [int(number)] if number.isdecimal() else []
    match name if options else spec:
        case "unpatch" if not options:
            return Unpatch(scanner, denoising)
        case "lgs" if not options:
            return LocalGradientSmoothing()
        case "guard":
            return MaskingGuard(scanner, denoising, *options)
        case "jpeg":
            return Jpeg(*options)
        case "patchcleanser":
            return PatchCleanser(*options)
    if options or not is_named_object(spec):
        raise UnpatchError(f"unknown defence {spec!r}; give unpatch, guard, jpeg, lgs, patchcleanser or module:factory")
    try:
        made = import_named(spec)()
    except TypeError as error:
        raise UnpatchError(f"{spec} must take no arguments, and return the defence ({error})") from error
    if not (callable(made) or isinstance(made, Defence | Scanner)):
        raise UnpatchError(f"{spec} must return a Defence or a function of a picture, not {type(made).__name__}")
    return load_defence(made, scanner, denoising)
