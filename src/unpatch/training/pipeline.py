"""From a folder of clean photos to detector files."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from unpatch.detector.detector_file import DetectorInfo, ModelSource, Pyramid, detector_path, write_detector
from unpatch.errors import UnpatchError
from unpatch.media import list_pictures
from unpatch.models.compute import pick_device, weights_fingerprint
from unpatch.models.export import export_onnx
from unpatch.progress import Progress, silent
from unpatch.storage.tables import write_table
from unpatch.storage.writing import claim_folder, refuse_to_replace
from unpatch.threats import Patch
from unpatch.threats.patch_sets import fingerprint
from unpatch.training import verifier, windows
from unpatch.training.bank import make_bank
from unpatch.training.fitting import fit_localiser
from unpatch.training.localiser import Localiser
from unpatch.training.materials import gather, validation_scenes
from unpatch.training.packaging import load_localiser, set_threshold
from unpatch.training.photos import load_photos

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Recipe:
    """The defaults made the shipped detectors."""

    bank: int = 3600
    """Patches to optimise."""
    steps: int = 12_000
    windows: int = 24_000
    """Examples for the verifier. With 0 there is none."""
    seed: int = 0


def train(
    photos: str | os.PathLike[str],
    out: str | os.PathLike[str],
    recipe: Recipe | None = None,
    patches: Sequence[Patch] = (),
    start_from: ModelSource | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> list[Path]:
    """Writes the detector to `out`, and its localiser alone beside it as NAME-fast.onnx. Returns their paths.

    `patches` are the user's own, used beside the bank. `start_from` is a detector whose localiser is trained further.
    The folder NAME.work keeps the progress, so the same call resumes, and lists the photos in photos.csv.
    """
    path, recipe, where = Path(out), recipe or Recipe(), pick_device(device)
    if path.suffix != ".onnx":
        raise UnpatchError(f"{path} must end in .onnx")
    fast, work = path.with_stem(f"{path.stem}-fast") if recipe.windows else path, path.with_suffix(".work")
    torch.manual_seed(recipe.seed)
    network, loaded = load_localiser(start_from) if start_from else Localiser(), load_photos(list_pictures(photos))
    own = [
        patch.rgba if patch.rgba[..., 3].min() < 255 else np.ascontiguousarray(patch.rgba[..., :3]) for patch in patches
    ]
    settings = {
        **asdict(recipe),
        "photos": loaded.fingerprint,
        "own_patches": fingerprint(own) if own else None,
        "start_from": weights_fingerprint(network) if start_from else None,
    }
    for output in (path, fast):
        refuse_to_replace(output, [detector_path(start_from)] if start_from else [])
        if output.exists() and not work.exists():
            raise UnpatchError(f"{output} is already there, from another run; choose another name")
    claim_folder(work, "training", FORMAT_VERSION, settings)
    listing = (
        {"file": os.path.relpath(file, photos), "split": split, "sha256": digest}
        for file, digest, split in sorted(loaded.listing)
    )
    write_table(work / "photos.csv", listing)
    # First, in case its weights cannot be had.
    features = windows.feature_graph(work / "features.onnx") if recipe.windows else None

    bank = make_bank(loaded.training, recipe.bank, recipe.seed, work / "bank", where, progress)
    training = gather(loaded.training, bank.training, own, recipe.seed, "training")
    validation = gather(loaded.validation, bank.validation, [], recipe.seed, "validation")
    scenes = validation_scenes(validation, recipe.seed)
    fitted = fit_localiser(network, training, scenes, recipe.steps, recipe.seed, work / "localiser.pt", where, progress)
    provenance = {
        "unpatch": version("unpatch"),
        **settings,
        "training_photos": len(loaded.training),
        "validation_photos": len(loaded.validation),
        "validation_recall": fitted.history,
    }
    localiser = export_onnx(fitted.localiser, "logits", optimise=False)
    graph = localiser.SerializeToString()
    info = set_threshold(graph, DetectorInfo(np.inf, Pyramid(), provenance=provenance), loaded.validation, recipe.seed)
    write_detector(graph, info, fast)
    if features is None:
        return [fast]

    # Patches that look like objects are the verifier's special task, so it sees them three times as often.
    training = replace(training, patches=bank.training + 2 * bank.objects, hard_spots=fitted.hard_spots)
    examples, held_out = (
        windows.collect_windows(materials, fast, features, count, recipe.seed, work / name, progress)
        for name, materials, count in (
            ("training windows", replace(training, for_verifier=True), recipe.windows),
            ("validation windows", replace(validation, for_verifier=True), max(16, recipe.windows // 8)),
        )
    )
    head = verifier.fit_head(examples, recipe.seed)
    info = replace(info, second_look=verifier.choose_second_look(head, held_out, info.calibration))
    graph = verifier.join_stages(localiser, features, head).SerializeToString()
    write_detector(graph, set_threshold(graph, info, loaded.validation, recipe.seed), path)
    return [path, fast]
