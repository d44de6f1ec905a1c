from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unpatch import defaults
from unpatch.cli import shell


def dataset(
    photos: Annotated[Path, Argument(help="A folder of clean photos.")],
    out: shell.OutFolder,
    patches: shell.Patches = None,
    clean: shell.CleanCount = defaults.PAPER_PHOTOS,
    patched: shell.PatchedCount = defaults.PAPER_PHOTOS,
    severity: Annotated[int, Option(min=1, max=5, help="How heavy the noise is.")] = defaults.PAPER_SEVERITY,
    seed: shell.Seed = defaults.SEED,
    workers: shell.Threads = None,
    ray: shell.Ray = None,
) -> None:
    """Build the paper's patch + noise dataset from any photos."""
    from unpatch.threats import PatchDataset, load_patches, write_dataset

    with shell.progress_display() as progress:
        images = PatchDataset(photos, load_patches(patches), clean, patched, seed, severity, progress)
        with shell.cluster_at(ray) as cluster:
            write_dataset(images, out, workers, progress, cluster)
    shell.say(f"Wrote {len(images)} images to {out}")
