from typing import Annotated

from typer import Argument, Option

from unpatch.cli import shell


def calibrate(
    photos: Annotated[list[str], Argument(metavar="PHOTOS...", help="Clean photos like those you will scan.")],
    false_alarm_rate: Annotated[float, Option(help="The share of clean photos to flag, such as 0.01.")],
    out: shell.OutDetector,
    model: shell.Model = None,
    patches: shell.KnownPatches = None,
    accept_loss: shell.AcceptLoss = False,
) -> None:
    """Set a detector's threshold from your own clean photos."""
    from unpatch import scanning
    from unpatch.detector.findings import score_of
    from unpatch.scanning.recall_check import RecallCheck

    with shell.progress_display() as progress:
        info = scanning.calibrate(photos, false_alarm_rate, out, model, progress, patches, accept_loss)
    print(f"Known patches found: {RecallCheck(**info.provenance['recall_check'])}")
    threshold = score_of(info.threshold)
    shell.say(f"Wrote {out}: it flags scores above {threshold:.3f}, from {len(info.calibration)} photos.")
