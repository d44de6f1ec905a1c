from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from unpatch import defaults
from unpatch.cli import models, shell
from unpatch.errors import UnpatchError, needs_extra


def audit(
    model: models.Name,
    images: Annotated[Path, Option(metavar="DIR", help="Photos, in class folders or not.")],
    out: shell.OutFolder,
    labels: Annotated[Path | None, Option(metavar="FILE", help="A table of files and labels, or COCO's JSON.")] = None,
    no_labels: Annotated[bool, Option("--no-labels", help="Take the model's clean predictions as the truth.")] = False,
    patches: shell.Patches = None,
    patch_size: Annotated[
        list[int] | None, Option(min=1, help="Resize each patch to this long side, in pixels. Repeat it to sweep.")
    ] = None,
    patch_count: Annotated[list[int] | None, Option(min=1, help="Copies of the patch. Repeat it to sweep.")] = None,
    hide: Annotated[
        str | None, Option(metavar="CLASS", help="Put a printed patch on each of a detector's objects of this class.")
    ] = None,
    every_patch: Annotated[bool, Option("--every-patch", help="Give each photo every patch, not one in turn.")] = False,
    condition: Annotated[
        list[str] | None, Option(help="Only this one, such as gaussian+patch or printed. Repeatable.")
    ] = None,
    severity: Annotated[
        list[int] | None, Option(min=1, max=5, help=f"Of the noise; {defaults.PAPER_SEVERITY} by default. Repeatable.")
    ] = None,
    defence: models.Defences = None,
    no_defence: Annotated[bool, Option("--no-defence", help="Only the model as it is, and not with unpatch.")] = False,
    denoise: shell.Denoise = None,
    full_strength: shell.FullStrength = False,
    detector: models.Detector = None,
    adaptive: Annotated[bool, Option("--adaptive", help="Add patches optimised against model and defence.")] = False,
    limit: Annotated[int | None, Option(min=1, help="Use a random sample of this many photos.")] = None,
    fail_under: Annotated[
        float | None, Option(min=0, max=1, help="Exit with 1 if the lowest figure is below this.")
    ] = None,
    input_size: models.InputSize = None,
    mean: models.Mean = None,
    std: models.Std = None,
    seed: shell.Seed = defaults.SEED,
    device: shell.Device = defaults.LAB_DEVICE,
    precision: shell.Precision = defaults.PRECISION,
) -> None:
    """Measure how far patches and noise hurt a model, and how much each defence wins back."""
    from unpatch.detector import Denoising
    from unpatch.threats import load_patches

    with needs_extra("lab"), shell.progress_display() as progress:
        from unpatch import audit as auditing

        if labels and no_labels:
            raise UnpatchError("give --labels or --no-labels, not both")
        if defence and no_defence:
            raise UnpatchError("give --defence or --no-defence, not both")
        sizes = patch_size or []
        patch_set = [patch.resized(sizes[0]) if len(sizes) == 1 else patch for patch in load_patches(patches)]
        names = [] if no_defence else defence or ["unpatch"]
        conditions = auditing.Conditions(
            names=condition,
            severities=severity or auditing.Conditions.severities,
            patch_sizes=sizes if len(sizes) > 1 else (),
            patch_counts=patch_count or (),
            every_patch=every_patch,
            hide=hide,
        )
        result = auditing.audit(
            models.load(model, input_size, mean, std),
            images,
            out,
            labels=labels or not no_labels,
            patches=patch_set,
            conditions=conditions,
            defence=models.load_defences(names, detector, Denoising(denoise, full_strength)),
            adaptive=adaptive,
            limit=limit,
            seed=seed,
            compute=auditing.Compute(device, precision),
            progress=progress,
        )
        result.write(out)
    shell.print_records([{key: value for key, value in vars(row).items() if key != "model"} for row in result.rows])
    if result.milliseconds:
        print()
        shell.print_records(result.comparison())
    for line in (*result.verdict(), f"Report: {out / 'report.html'}"):
        shell.say(line)
    raise Exit(shell.FOUND if fail_under is not None and result.worst().value < fail_under else 0)
