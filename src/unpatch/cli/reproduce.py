from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from unpatch import defaults
from unpatch.cli import shell
from unpatch.errors import needs_extra


def reproduce(
    imagenet: Annotated[Path, Option(metavar="DIR", help="ImageNet validation photos.")],
    coco: Annotated[Path, Option(metavar="DIR", help="COCO validation photos.")],
    out: shell.OutFolder,
    imagenet_labels: Annotated[
        Path | None, Option(metavar="FILE", help="The development kit or a table, if there are no class folders.")
    ] = None,
    coco_annotations: Annotated[Path | None, Option(metavar="FILE", help="COCO's instances JSON.")] = None,
    imagenet_train: Annotated[
        Path | None, Option(metavar="DIR", help="Train on these, and only test on --imagenet.")
    ] = None,
    coco_train: Annotated[Path | None, Option(metavar="DIR", help="Train on these, and only test on --coco.")] = None,
    feature_photos: Annotated[Path | None, Option(metavar="DIR", help="Other photos for the learning curves.")] = None,
    patches: shell.Patches = None,
    photos: Annotated[
        int, Option(min=4, help="Clean photos a source, and as many that take patches.")
    ] = defaults.PAPER_PHOTOS,
    train_photos: Annotated[
        int, Option(min=2, help="Likewise, of those to train on.")
    ] = defaults.PAPER_TRAINING_PHOTOS,
    light_photos: Annotated[
        int, Option(min=1, help="At most this many for the light classifiers of Table 3.")
    ] = defaults.PAPER_ATTACKED_PHOTOS,
    heavy_photos: Annotated[
        int, Option(min=1, help="At most this many for the heavy ones.")
    ] = defaults.PAPER_ATTACKED_PHOTOS,
    object_photos: Annotated[
        int, Option(min=1, help="At most this many for the object detectors.")
    ] = defaults.PAPER_ATTACKED_PHOTOS,
    no_defence: Annotated[bool, Option("--no-defence", help="Leave out the table of models behind unpatch.")] = False,
    quick: Annotated[bool, Option("--quick", help="A handful of photos, to check a setup in minutes.")] = False,
    part: Annotated[
        list[str] | None, Option(help="Only features, detection, classifiers or objects. Repeatable.")
    ] = None,
    seed: shell.Seed = defaults.SEED,
    cache: shell.Cache = None,
    device: shell.Device = defaults.LAB_DEVICE,
    precision: shell.Precision = defaults.PRECISION,
) -> None:
    """Run the whole paper, and write its tables and figures with its values beside ours."""
    with needs_extra("lab"), shell.progress_display() as progress:
        from unpatch import reproduce as study
        from unpatch.reproduce.plan import PARTS

        plan = study.Plan(
            imagenet=imagenet,
            coco=coco,
            imagenet_labels=imagenet_labels,
            coco_annotations=coco_annotations,
            imagenet_train=imagenet_train,
            coco_train=coco_train,
            train_photos=train_photos,
            feature_photos=feature_photos,
            patches=patches,
            photos=photos,
            light_photos=light_photos,
            heavy_photos=heavy_photos,
            object_photos=object_photos,
            parts=tuple(part or PARTS),
            seed=seed,
            precision=precision,
        )
        if no_defence:
            plan = replace(plan, defended=())
        found = study.reproduce(plan.quick() if quick else plan, out, cache, device, progress)
    for name, cause in found.not_measured.items():
        shell.say(f"Not measured: {name}, because {cause}")
    shell.say(f"Report: {out / 'report.html'}")
