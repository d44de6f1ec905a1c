"""The scanner: one detector file, applied to pictures."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby

import numpy as np
import onnxruntime

from unpatch.detector.candidates import SuspicionMap
from unpatch.detector.cleaning import DENOISER, Cleaned, Denoising, clean_picture
from unpatch.detector.detector_file import ModelSource, detector_path, open_session, read_info, run_session
from unpatch.detector.findings import Finding, Region, score_of
from unpatch.detector.localising import suspicion_maps
from unpatch.detector.second_look import reconsider
from unpatch.errors import UnpatchError
from unpatch.media import MAX_PIXELS, Picture, PictureSource, read_frames, read_picture, resize
from unpatch.metrics import conformal_threshold
from unpatch.parallel import batched, usable_cores


class Scanner:
    """Finds adversarial patches. One scanner may be shared between threads, and sent to other processes.

    Args:
        model: a detector file, or the name of a shipped one: "default" or "fast".
        false_alarm_rate: the share of clean pictures to flag. The detector's own if left out.
        threads: how many cores to use. All of them if left out.
        device: "cpu" or "cuda".
        max_pixels: larger pictures are refused from their header.
    """

    def __init__(
        self,
        model: ModelSource | None = None,
        false_alarm_rate: float | None = None,
        threads: int | None = None,
        device: str = "cpu",
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        if threads is not None and threads < 1:
            raise UnpatchError(f"threads must be at least 1, not {threads}")
        self.path, self.device, self.max_pixels = detector_path(model), device, max_pixels
        self.threads = threads or usable_cores()
        self._session: onnxruntime.InferenceSession = open_session(self.path, self.threads, device)
        self.batch_size = 16 if device == "cuda" else 1  # A CPU is fastest with one picture in its cache.
        self._rate_asked = false_alarm_rate
        self.info = read_info(self._session, self.path)
        if false_alarm_rate is not None:
            threshold = conformal_threshold(self.info.calibration, false_alarm_rate)
            self.info = replace(self.info, threshold=threshold, false_alarm_rate=false_alarm_rate)

    def __reduce__(self) -> tuple[type["Scanner"], tuple[object, ...]]:
        return type(self), (self.path, self._rate_asked, self.threads, self.device, self.max_pixels)

    def on_one_thread(self) -> "Scanner":
        """For callers that run one picture on each core, which beats sharing cores within a picture."""
        return self if self.threads == 1 else Scanner(self.path, self._rate_asked, 1, self.device, self.max_pixels)

    @property
    def threshold(self) -> float:
        """The score above which a picture is flagged."""
        return score_of(self.info.threshold)

    def scan(self, source: PictureSource) -> Finding:
        """Scans a path, bytes, a PIL image or a height x width x RGB uint8 array.

        Of an animation or a multi-page file, every frame is scanned and the most suspect one's finding returned.
        """
        return max(self.scan_frames(source), key=lambda finding: finding.score)

    def scan_frames(self, source: PictureSource) -> Iterator[Finding]:
        """A finding for each frame or page."""
        for frame, picture in read_frames(source, self.max_pixels):
            yield replace(self.scan_batch([picture])[0], frame=frame)

    def scan_batch(self, pictures: Iterable[PictureSource]) -> list[Finding]:
        """A finding for each still picture. Neighbours of one size go through the network together."""
        return [finding for _, finding in self.examine(pictures)]

    def clean(
        self,
        source: PictureSource,
        finding: Finding | None = None,
        denoise: bool | None = None,
        full_strength: bool = False,
    ) -> Picture:
        picture = read_picture(source, self.max_pixels)
        return self.restore(picture, finding or self.scan(picture), Denoising(denoise, full_strength)).picture

    def restore(self, picture: Picture, finding: Finding, denoising: Denoising) -> Cleaned:
        """Cleans a picture that has been scanned, and says what was done to it."""
        if self.info.pyramid is None:
            raise UnpatchError(f"{self.path} judges whole pictures and gives no mask, so it cannot clean them")
        return clean_picture(picture, finding, denoising, partial(run_session, self._denoiser))

    def examine(self, sources: Iterable[PictureSource]) -> Iterator[tuple[float, Finding]]:
        """Each still picture's raw evidence, which calibration works on, beside its finding."""
        for (height, width, _), group in groupby((read_picture(s, self.max_pixels) for s in sources), np.shape):
            for pictures in batched(group, self.batch_size):
                if self.info.pyramid:
                    maps = suspicion_maps(pictures, self.info.pyramid, self._run)
                    verdicts = list(map(self._judge, pictures, maps))
                else:
                    side = self.info.input_side or 0
                    scores = self._run(np.stack([resize(picture, side, side) for picture in pictures])).ravel().tolist()
                    whole = (0, 0, width, height)
                    verdicts = [(e, [Region(whole, score_of(e))] * (e > self.info.threshold)) for e in scores]
                for evidence, regions in verdicts:
                    yield evidence, Finding(bool(regions), score_of(evidence), width, height, tuple(regions))

    def _judge(self, picture: Picture, suspicion: SuspicionMap) -> tuple[float, list[Region]]:
        threshold, look = self.info.threshold, self.info.second_look
        allowance = self.info.size_slope * suspicion.log_area
        rejection = look.weight * look.limit if look else 0  # What a place loses that is not worth a look.
        proposed = suspicion.candidates(allowance + min(threshold + rejection, look.doubt if look else np.inf))
        candidates = [replace(candidate, evidence=candidate.evidence - allowance) for candidate in proposed]
        if look:
            weighed = reconsider(picture, candidates, look, partial(self._run, verify=True))
            candidates = sorted(weighed, key=lambda candidate: -candidate.evidence)
        evidence = candidates[0].evidence if candidates else float(suspicion.evidence.max()) - allowance - rejection
        return evidence, [each.region(score_of(each.evidence)) for each in candidates if each.evidence > threshold]

    def _run(self, pictures: np.ndarray, verify: bool = False) -> np.ndarray:
        return run_session(self._session, pictures, **({"verify": np.array(verify)} if self.info.second_look else {}))

    @cached_property
    def _denoiser(self) -> onnxruntime.InferenceSession:
        return open_session(DENOISER, self.threads, self.device)
