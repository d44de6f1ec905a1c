"""From folders of pictures to detector files."""

import os
from collections.abc import Iterator
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from unpatch import defaults
from unpatch.detector.detector_file import DetectorInfo, ModelSource, detector_path, write_detector
from unpatch.detector.session import Graph
from unpatch.errors import UnpatchError
from unpatch.media import list_pictures
from unpatch.models.compute import pick_device, weights_fingerprint
from unpatch.models.export import export_onnx
from unpatch.progress import Progress, silent
from unpatch.storage.tables import write_table
from unpatch.storage.writing import claim_folder, refuse_to_replace
from unpatch.synthesis.assets import Assets, gather
from unpatch.synthesis.bank import make_bank
from unpatch.synthesis.people import find_people
from unpatch.synthesis.pictures import Entry, fingerprint_of, load_harmless, load_photos, load_real_patches, pixels_of
from unpatch.training.encoder import Encoder, export_encoder
from unpatch.training.fitting import fit_localiser
from unpatch.training.joining import join_stages
from unpatch.training.localiser import Localiser
from unpatch.training.outliner import OutliningStage, fit_outliner
from unpatch.training.packaging import load_localiser, with_size_allowance, with_threshold
from unpatch.training.recipe import Recipe, Run
from unpatch.training.verifier import fit_verifier
from unpatch.training.windows import WindowMaker

WORK_VERSION = 2
_VALIDATION_WINDOWS = 1 / 6  # of the training windows
_FEWEST_WINDOWS = 16
_SPLITS = ("training", "validation")

type Folder = str | os.PathLike[str]


def train(
    photos: Folder,
    out: Folder,
    recipe: Recipe | None = None,
    patches: Folder | None = None,
    start_from: ModelSource | None = None,
    device: str = defaults.LAB_DEVICE,
    progress: Progress = silent,
    harmless: Folder | None = None,
) -> list[Path]:
    """Writes the detector to `out`, and its localiser alone beside it as NAME-fast.onnx.

    Args:
        photos: clean photos. A quarter are kept back for validation.
        out: ends in .onnx. The folder NAME.work keeps the progress, so the same call resumes, and lists the pictures.
        recipe: the sizes, the seed, and every number of the scenes.
        patches: real patches, used beside the bank. With five folders or more, a fifth of those are kept back.
        start_from: a detector whose localiser is trained further.
        device: "auto", "cpu" or "cuda".
        progress: called with the stage, the units done and their total.
        harmless: pictures that look like patches and are none. Folders are kept back as for `patches`.

    Returns:
        The paths written.

    Raises:
        UnpatchError: if the photos are too few, or `out` or its `.work` folder holds another run.
    """
    path = Path(out)
    recipe = recipe or Recipe()
    where = pick_device(device)
    if path.suffix != ".onnx":
        raise UnpatchError(f"{path} must end in .onnx")
    fast = path.with_stem(f"{path.stem}-fast") if recipe.windows else path
    work = path.with_suffix(".work")
    for output in (path, fast):
        refuse_to_replace(output, [detector_path(start_from)] if start_from else [])
        if output.exists() and not work.exists():
            raise UnpatchError(f"{output} is already there, from another run; choose another name")
    torch.manual_seed(recipe.seed)
    network = load_localiser(start_from) if start_from else Localiser()
    folders = {"photos": photos, "harmless": harmless, "patches": patches}
    pictures = _load(folders, path.parent)
    settings = {
        **asdict(recipe),
        **{kind: fingerprint_of(entries) for kind, entries in pictures.items()},
        "start_from": weights_fingerprint(network) if start_from else None,
    }
    claim_folder(work, "training", WORK_VERSION, settings)
    _write_listing(work / "pictures.csv", folders, pictures)
    # First, in case its weights cannot be had.
    encoder_files = export_encoder(recipe.verifier, work) if recipe.windows else None

    run = Run(recipe, work, where, progress)
    training, validation = _assets(pictures, run)
    fitted = fit_localiser(network, training, validation, run)
    provenance = {"unpatch": version("unpatch"), **settings, **_counts(pictures), "validation_recall": fitted.history}
    localiser = export_onnx(fitted.localiser, "logits", optimise=False)
    graph = localiser.SerializeToString()
    info = with_size_allowance(graph, DetectorInfo(0, network.pyramid, provenance=provenance), validation)
    info = with_threshold(graph, info, validation, recipe)
    write_detector(graph, info, fast)
    if encoder_files is None:
        return [fast]

    encoder = Encoder(encoder_files)
    outliner = fit_outliner(training, network.pyramid, Graph(fast), run)
    stages = (Graph(fast), OutliningStage(outliner, work / "outliner.onnx"), encoder)
    maker = WindowMaker(replace(training, hard_negatives=fitted.hard_negatives), recipe, network.pyramid, *stages)
    examples = maker.collect(max(_FEWEST_WINDOWS, recipe.windows), work / "training windows", progress)
    count = max(_FEWEST_WINDOWS, round(recipe.windows * _VALIDATION_WINDOWS))
    held_out = replace(maker, assets=validation).collect(count, work / "validation windows", progress)
    verifier = fit_verifier(examples, held_out, encoder.early_width, info.calibration, recipe)
    graph = join_stages(localiser, encoder_files, verifier, outliner)
    info = with_threshold(graph, replace(info, verifier=verifier.rule), validation, recipe)
    write_detector(graph, info, path)
    return [path, fast]


def _load(folders: dict[str, Any], scratch: Path) -> dict[str, list[Entry]]:
    scratch.mkdir(parents=True, exist_ok=True)
    loaders = {"photos": load_photos, "harmless": load_harmless, "patches": load_real_patches}
    return {kind: loaders[kind](list_pictures(folder), scratch) if folder else [] for kind, folder in folders.items()}


def _assets(pictures: dict[str, list[Entry]], run: Run) -> Iterator[Assets]:
    """For training, and for validation."""
    recipe = run.recipe
    backgrounds = pixels_of(pictures["photos"], "training")
    bank = make_bank(backgrounds, recipe.bank, recipe.styles, recipe.seed, run.work / "bank", run.device, run.progress)
    for split in _SPLITS:
        assets = gather(split, pictures, bank, recipe.scenes, recipe.seed)
        people = find_people(assets.clean_pictures, run.work / "people" / split, run.device, run.progress)
        yield replace(assets, people=people)


def _counts(pictures: dict[str, list[Entry]]) -> dict[str, int]:
    return {f"{split}_{kind}": len(pixels_of(pictures[kind], split)) for kind in pictures for split in _SPLITS}


def _write_listing(path: Path, folders: dict[str, Any], pictures: dict[str, list[Entry]]) -> None:
    rows = (
        {"kind": kind, "file": os.path.relpath(entry.path, folders[kind]), "split": entry.split, "sha256": entry.sha256}
        for kind, entries in pictures.items()
        for entry in sorted(entries, key=lambda entry: entry.path)
    )
    write_table(path, rows)
