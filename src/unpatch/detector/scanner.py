"""The scanner: one detector file, applied to pictures."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property, partial
from itertools import batched, groupby
from typing import NamedTuple

from unpatch import defaults
from unpatch.detector.cleaning import Cleaned, Denoising, clean_picture
from unpatch.detector.detector_file import ModelSource, detector_path, read_info
from unpatch.detector.findings import Finding, score_of
from unpatch.detector.session import Graph
from unpatch.detector.verdicts import Verdict, judge_pictures
from unpatch.errors import UnpatchError, naming_the_cause
from unpatch.media import Limits, Picture, PictureSource, read_frames, read_picture
from unpatch.parallel import usable_cores

_CUDA_BATCH = 16


class _Frame(NamedTuple):
    source: int
    """Its source's place in the batch."""
    number: int | None
    picture: Picture


class Scanner:
    """Finds adversarial patches. One scanner may be shared between threads, and sent to other processes.

    Args:
        model: a detector file. The shipped one if left out, or "default".
        false_alarm_rate: the share of clean pictures to flag. The detector's own if left out.
        threads: how many cores to use. All of them if left out.
        device: "cpu" or "cuda".
        max_pixels: larger pictures are refused from their header, as are animations with ten times as many in all.
        max_frames: longer animations and multi-page files are refused.

    Raises:
        UnpatchError: if the detector file cannot be read, or the device or the rate cannot be had.

    Examples:
        >>> scanner = unpatch.Scanner()
        >>> finding = scanner.scan("astronaut-patch.png")
        >>> finding.patched, len(finding.regions)
        (True, 1)
        >>> scanner.scan(scanner.clean("astronaut-patch.png")).patched
        False
    """

    def __init__(
        self,
        model: ModelSource | None = None,
        false_alarm_rate: float | None = None,
        threads: int | None = None,
        device: str = defaults.SCAN_DEVICE,
        max_pixels: int = defaults.MAX_PIXELS,
        max_frames: int = defaults.MAX_FRAMES,
    ) -> None:
        if threads is not None and threads < 1:
            raise UnpatchError(f"threads must be at least 1, not {threads}")
        self.path = detector_path(model)
        self.device = device
        self.limits = Limits(max_pixels, max_frames)
        self.threads = threads or usable_cores()
        self.workers = self.threads
        """How many pictures a call on many files works on at once, each with one thread."""
        self.batch_size = _CUDA_BATCH if device == "cuda" else 1  # A CPU is fastest with one picture in its cache.
        self.graph = Graph(self.path, self.threads, device)
        self._load_denoiser = cache(partial(Graph, threads=self.threads, device=device))
        self._rate_asked = false_alarm_rate
        self.info = read_info(self.graph)
        if false_alarm_rate is not None:
            self.info = self.info.at_rate(false_alarm_rate)

    def __reduce__(self) -> tuple[type[Scanner], tuple]:
        return type(self), self._arguments(self.threads)

    def on_one_thread(self) -> Scanner:
        """For callers that run one picture on each core, which beats sharing cores within a picture."""
        return self if self.threads == 1 else self._single

    @property
    def threshold(self) -> float:
        """The score above which a picture is flagged."""
        return score_of(self.info.threshold)

    def scan(self, source: PictureSource) -> Finding:
        """Says whether a picture holds a patch, and where.

        Args:
            source: a path, bytes, a PIL image, or a height x width x RGB uint8 array.

        Returns:
            Its finding. Of an animation or a multi-page file every frame is scanned, and this is the most suspect
            one's.

        Raises:
            UnpatchError: if the source cannot be read, or is past a limit. Its subclass names the cause.
        """
        return self.scan_batch([source])[0]

    def scan_frames(self, source: PictureSource) -> Iterator[Finding]:
        """Scans each frame or page of a file.

        Args:
            source: as for `scan`.

        Yields:
            A finding for each.

        Raises:
            UnpatchError: if the source cannot be read, or is past a limit. Its subclass names the cause.
        """
        for frame, verdict in self._verdicts([source]):
            yield verdict.finding(frame.picture, frame.number)

    def scan_batch(self, pictures: Iterable[PictureSource]) -> list[Finding]:
        """Scans several pictures. On a GPU, neighbours of one size go through the network together.

        Args:
            pictures: each as for `scan`.

        Returns:
            What `scan` gives for each.

        Raises:
            UnpatchError: at the first that cannot be read.
        """
        by_source = groupby(self._verdicts(pictures), lambda judged: judged[0].source)
        most_suspect = (max(frames, key=lambda judged: judged[1].evidence) for _, frames in by_source)
        return [verdict.finding(frame.picture, frame.number) for frame, verdict in most_suspect]

    def evidence(self, source: PictureSource) -> float:
        """Its score before that is mapped to 0..1, which calibration works on."""
        return max(verdict.evidence for _, verdict in self._verdicts([source]))

    def clean(
        self,
        source: PictureSource,
        finding: Finding | None = None,
        denoise: bool | None = None,
        full_strength: bool = False,
    ) -> Picture:
        """Fills a picture's patches from their surroundings.

        Args:
            source: as for `scan`. Of an animation, the finding's own frame is cleaned, or else the first.
            finding: the picture's own, to spare a second scan.
            denoise: heavy noise is reduced in a picture that holds a patch; with True in any, and with False in none.
            full_strength: leave no grain. That helps a model that noise upsets, and harms one that copes with it.

        Returns:
            A new RGB uint8 array. A picture without a patch comes back pixel for pixel.

        Raises:
            UnpatchError: if the source cannot be read, the finding is another picture's, or the detector gives no
                masks.
        """
        denoising = Denoising(denoise, full_strength)
        picture = finding.picture_in(source, self.limits) if finding else read_picture(source, self.limits)
        return self.restore(picture, finding or self.scan(picture), denoising).picture

    def restore(self, picture: Picture, finding: Finding, denoising: Denoising) -> Cleaned:
        """Cleans a picture that has been scanned, and says what was done to it."""
        self.require_masks()
        with naming_the_cause():
            return clean_picture(picture, finding, denoising, self._load_denoiser)

    def require_masks(self) -> None:
        """Refuses a detector that judges whole pictures."""
        if self.info.pyramid is None:
            raise UnpatchError(f"{self.path} judges whole pictures and gives no mask, so it cannot clean them")

    def _verdicts(self, sources: Iterable[PictureSource]) -> Iterator[tuple[_Frame, Verdict]]:
        frames = (
            _Frame(index, number, picture)
            for index, source in enumerate(sources)
            for number, picture in read_frames(source, self.limits)
        )
        for _, same_size in groupby(frames, lambda frame: frame.picture.shape):
            for batch in batched(same_size, self.batch_size):
                with naming_the_cause():
                    verdicts = judge_pictures([frame.picture for frame in batch], self.info, self.graph)
                yield from zip(batch, verdicts, strict=True)

    def _arguments(self, threads: int) -> tuple:
        return self.path, self._rate_asked, threads, self.device, self.limits.pixels, self.limits.frames

    @cached_property
    def _single(self) -> Scanner:
        self.graph.rest()  # Its callers seldom use this one too.
        return Scanner(*self._arguments(threads=1))
