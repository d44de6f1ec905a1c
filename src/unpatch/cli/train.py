from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unpatch import defaults
from unpatch.cli import shell
from unpatch.errors import needs_extra

Photos = Annotated[Path, Argument(help="A folder of clean photos. A quarter are kept back for validation.")]
OutFile = Annotated[Path, Option(metavar="FILE.onnx", help="The file to write. The same call again resumes.")]


def train(
    photos: Photos,
    out: OutFile,
    patches: Annotated[Path | None, Option(help="Real patches, in a folder for each project.")] = None,
    harmless: Annotated[
        Path | None, Option(help="Harmless pictures that look like patches, in a folder for each source.")
    ] = None,
    start_from: Annotated[
        str | None, Option(metavar="FILE", help="Train this detector further: a file, or default.")
    ] = None,
    bank: Annotated[int, Option(min=1, help="How many patches to optimise.")] = defaults.BANK_PATCHES,
    steps: Annotated[int, Option(min=1, help="The localiser's training steps.")] = defaults.LOCALISER_STEPS,
    windows: Annotated[
        int, Option(min=0, help="The verifier's examples; 0 for a detector without one.")
    ] = defaults.VERIFIER_WINDOWS,
    seed: shell.Seed = defaults.SEED,
    device: shell.Device = defaults.LAB_DEVICE,
) -> None:
    """Train a detector on your own photos."""
    with needs_extra("lab"), shell.progress_display() as progress:
        from unpatch.training import pipeline

        recipe = pipeline.Recipe(bank, steps, windows, seed)
        for path in pipeline.train(photos, out, recipe, patches, start_from, device, progress, harmless):
            shell.say(f"Wrote {path}")


def train_denoiser(
    photos: Photos,
    out: OutFile,
    steps: Annotated[int, Option(min=1)] = defaults.DENOISER_STEPS,
    wide: Annotated[bool, Option("--wide", help="The larger one, for small pictures.")] = False,
    seed: shell.Seed = defaults.SEED,
    device: shell.Device = defaults.LAB_DEVICE,
) -> None:
    """Rebuild a denoiser that `clean` uses."""
    with needs_extra("lab"), shell.progress_display() as progress:
        from unpatch.training import denoiser

        denoiser.train_denoiser(photos, out, steps, seed, device, progress, wide)
    shell.say(f"Wrote {out}")
