from typing import Annotated

from typer import Argument

from unpatch.cli import shell


def teach(
    sources: Annotated[
        list[str], Argument(metavar="SOURCE...", help="The review page's marks.json, or harmless pictures.")
    ],
    out: shell.OutDetector,
    model: shell.Model = None,
    patches: shell.KnownPatches = None,
    accept_loss: shell.AcceptLoss = False,
) -> None:
    """Write a detector that no longer alarms on harmless things, or on their like."""
    from unpatch import scanning

    with shell.progress_display() as progress:
        lesson = scanning.teach(sources, out, model, patches, accept_loss, progress)
    print(f"Harmless pictures flagged: {lesson.alarms_before} of {lesson.pictures} before, {lesson.alarms_after} after")
    print(f"Known patches found: {lesson.pasted}")
    if lesson.marked.trials:
        print(f"Marked patches found: {lesson.marked}")
    shell.say(f"Wrote {out}, with {lesson.places} places taught. Use it with --model.")
