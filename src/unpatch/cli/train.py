from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unpatch.cli import shell
from unpatch.errors import needs_extra

Photos = Annotated[Path, Argument(help="A folder of clean photos. A quarter are kept back for validation.")]
OutFile = Annotated[Path, Option(metavar="FILE.onnx", help="The file to write. The same call again resumes.")]


def train(
    photos: Photos,
    out: OutFile,
    patches: Annotated[Path | None, Option(help="A folder of your own patches, used beside the bank.")] = None,
    start_from: Annotated[
        str | None, Option(metavar="FILE", help="Train this detector further: a file, or default.")
    ] = None,
    bank: Annotated[int, Option(min=1, help="How many patches to optimise.")] = 3600,
    steps: Annotated[int, Option(min=1, help="The localiser's training steps.")] = 12_000,
    windows: Annotated[int, Option(min=0, help="The verifier's examples; 0 for a detector without one.")] = 24_000,
    seed: shell.Seed = 0,
    device: shell.Device = "auto",
) -> None:
    """Train a detector on your own photos."""
    from unpatch.threats import load_patches

    with needs_extra("lab"), shell.progress_display() as progress:
        from unpatch.training import pipeline

        recipe, own = pipeline.Recipe(bank, steps, windows, seed), load_patches(patches) if patches else []
        for path in pipeline.train(photos, out, recipe, own, start_from, device, progress):
            shell.say(f"Wrote {path}")


def train_denoiser(
    photos: Photos,
    out: OutFile,
    steps: Annotated[int, Option(min=1)] = 20_000,
    seed: shell.Seed = 0,
    device: shell.Device = "auto",
) -> None:
    """Rebuild the denoiser that `clean` uses."""
    with needs_extra("lab"), shell.progress_display() as progress:
        from unpatch.training import denoiser

        denoiser.train_denoiser(photos, out, steps, seed, device, progress)
    shell.say(f"Wrote {out}")
