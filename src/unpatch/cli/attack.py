from pathlib import Path
from typing import Annotated

from typer import Option

from unpatch import defaults
from unpatch.cli import models, shell
from unpatch.errors import needs_extra


def attack(
    model: models.Name,
    images: Annotated[Path, Option(metavar="DIR", help="Photos. A fifth are kept back to try the patch on.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write, which --patches takes.")],
    target: Annotated[
        str | None, Option(help="A class to reach, or for an object detector to hide. Without one, any error will do.")
    ] = None,
    size: Annotated[int, Option(help="The patch's side, in pixels of the model's input.")] = defaults.PATCH_SIDE,
    steps: Annotated[int, Option(min=1)] = defaults.ATTACK_STEPS,
    batch: Annotated[int, Option(min=1, help="Photos a step.")] = defaults.ATTACK_BATCH,
    smoothness: Annotated[float, Option(min=0, help="The weight against fine grain.")] = defaults.SMOOTHNESS,
    printability: Annotated[
        float, Option(min=0, help="The weight against colours that do not print.")
    ] = defaults.PRINTABILITY,
    defence: models.Defences = None,
    restarts: Annotated[int, Option(min=1, help="Fresh starts, of which the best counts.")] = defaults.RESTARTS,
    evade: Annotated[
        list[float] | None, Option(min=0, help="Also hide from the scanner, with this weight. Repeatable.")
    ] = None,
    detector: models.Detector = None,
    input_size: models.InputSize = None,
    mean: models.Mean = None,
    std: models.Std = None,
    seed: shell.Seed = defaults.SEED,
    device: shell.Device = defaults.LAB_DEVICE,
) -> None:
    """Optimise a printable patch against your own model, for an audit."""
    with needs_extra("lab"), shell.progress_display() as progress:
        from unpatch.audit import Recipe, Victim, write_attack

        recipe = Recipe(target, size, steps, batch, smoothness=smoothness, printability=printability, seed=seed)
        defences = models.load_defences(defence or (["unpatch"] if evade else []), detector)
        victim = Victim(models.load(model, input_size, mean, std), images, seed, device)
        records = write_attack(victim, recipe, out, defences, evade or (), restarts, progress)
    shell.print_records(records)
