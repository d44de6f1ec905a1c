from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from unpatch.cli import models, shell
from unpatch.errors import needs_extra


def attack(
    model: models.Name,
    images: Annotated[Path, Option(metavar="DIR", help="Photos. A fifth are kept back to try the patch on.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write, which --patches takes.")],
    target: Annotated[
        str | None, Option(help="A class, by name or index. Without one, any wrong answer will do.")
    ] = None,
    size: Annotated[int, Option(help="The patch's side, in pixels of the model's input.")] = 50,
    steps: Annotated[int, Option(min=1)] = 1200,
    batch: Annotated[int, Option(min=1, help="Photos a step.")] = 4,
    smoothness: Annotated[float, Option(min=0, help="The weight against fine grain.")] = 1.0,
    printability: Annotated[float, Option(min=0, help="The weight against colours that do not print.")] = 1.0,
    evade: Annotated[
        list[float] | None, Option(min=0, help="Also hide from the detector, with this weight. Repeatable.")
    ] = None,
    detector: models.Detector = None,
    input_size: models.InputSize = None,
    mean: models.Mean = None,
    std: models.Std = None,
    seed: shell.Seed = 0,
    device: shell.Device = "auto",
) -> None:
    """Optimise a printable patch against your own model, for an audit."""
    from unpatch.detector import Scanner
    from unpatch.storage.tables import write_table
    from unpatch.storage.writing import claim_folder
    from unpatch.threats.patch_sets import fingerprint, save_patches

    with needs_extra("lab"), shell.progress_display() as progress:
        from unpatch.attack import printable
        from unpatch.audit import adaptive_attack
        from unpatch.models.compute import weights_fingerprint

        recipe = printable.Recipe(
            target, size, steps, batch, smoothness=smoothness, printability=printability, seed=seed
        )
        victim = printable.Victim(models.load(model, input_size, mean, std), images, seed, device)
        victim.check(recipe)
        inputs = {"model": model, "weights": weights_fingerprint(victim.model), "photos": fingerprint(victim.photos)}
        claim_folder(out, "attack", 1, {**inputs, **asdict(recipe), "evade": evade, "detector": detector})
        if evade:
            results = adaptive_attack(victim, recipe, evade, Scanner(detector), progress)
            patches, records = [each.patch for each in results], [row for each in results for row in each.records()]
        else:
            result = printable.attack(victim, recipe, progress)
            patches, records = (
                [result.patch],
                [{"patch": result.patch.name, "metric": "success", **vars(result.success)}],
            )
    save_patches(out, patches)
    write_table(out / "results.csv", records)
    shell.print_records(records)
