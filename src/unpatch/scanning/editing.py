"""Changes a picture file where a scan calls for it, and keeps the rest of it as it is."""

import io
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from unpatch.detector import Cleaned, Denoising, Finding, Scanner
from unpatch.detector.drawing import drawn
from unpatch.media import Picture
from unpatch.media.pictures import EncodedSource, opened
from unpatch.media.saving import encode_changed, usual_suffix


@dataclass(frozen=True)
class Edit:
    is_needed: Callable[[Picture, Finding], bool]
    apply: Callable[[Picture, Finding], Cleaned]


ANNOTATING = Edit(
    is_needed=lambda _, finding: finding.patched,
    apply=lambda picture, finding: Cleaned(drawn(picture, finding), filled=0, denoised=False),
)


def cleaning(scanner: Scanner, denoising: Denoising) -> Edit:
    scanner.require_masks()
    return Edit(
        is_needed=lambda picture, finding: finding.patched or denoising.applies_to(picture, finding),
        apply=partial(scanner.restore, denoising=denoising),
    )


@dataclass(frozen=True)
class Edited:
    """A picture file, in memory."""

    finding: Finding
    suffix: str
    content: bytes | None = None
    """None where the source needs no change."""
    filled: int = 0
    denoised: bool = False


def edit_pages(
    scanner: Scanner, source: EncodedSource, edit: Edit, suffix: str = "", each_frame: Callable[[], None] = lambda: None
) -> Iterator[Edited]:
    """One record without content if nothing needs a change, and otherwise a file for each frame.

    `suffix` is kept where it names the format. `each_frame` may raise, to stop a long animation.
    """
    findings = []
    needs_change = False
    with opened(source, scanner.limits) as pages:
        for number, page in pages:
            each_frame()
            picture = page.picture()
            findings.append(replace(scanner.scan(picture), frame=number))
            needs_change = needs_change or edit.is_needed(picture, replace(findings[-1]))
            own_suffix = usual_suffix(page)
            del picture, page  # Before the file is decoded again.
    if not needs_change:
        yield Edited(_most_suspect(findings), own_suffix)
        return
    with opened(source, scanner.limits) as pages:
        for finding, (_, page) in zip(findings, pages, strict=True):
            each_frame()
            picture = page.picture()
            changed = edit.apply(picture, replace(finding))  # A copy, so that no mask is kept.
            content, new_suffix = encode_changed(page, picture, changed.picture, suffix)
            yield Edited(finding, new_suffix, content, changed.filled, changed.denoised)


def as_one_file(pages: Iterator[Edited]) -> Edited:
    """The only page, or a ZIP archive of an animation's frames."""
    frames = list(pages)
    if len(frames) == 1:
        return frames[0]
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for frame in frames:
            archive.writestr(zipfile.ZipInfo(f"{frame.finding.frame:06}{frame.suffix}"), frame.content or b"")
    return Edited(
        _most_suspect([frame.finding for frame in frames]),
        ".zip",
        buffer.getvalue(),
        filled=sum(frame.filled for frame in frames),
        denoised=any(frame.denoised for frame in frames),
    )


def _most_suspect(findings: list[Finding]) -> Finding:
    return max(findings, key=lambda finding: finding.score)
