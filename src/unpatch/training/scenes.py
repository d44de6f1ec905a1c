"""Training pictures: a photo, with patches and look-alikes that go through the same pasting, printing and noise.

Whatever happens to a patch also happens to harmless stickers, so neither seam nor noise gives a patch away.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from unpatch.media import Picture, resize
from unpatch.threats import NOISES, Pasted, Placement, add_noise, paste, photograph, print_patch
from unpatch.threats.printing import jpeg
from unpatch.training.lookalikes import dense_qr_code
from unpatch.training.photos import crop_around, log_uniform, pick, random_crop
from unpatch.training.variations import cut_out, exaggerated, miscoloured, recolour, unoptimised_patch, vary_patch

HARMLESS_SHARE = 0.15  # of the scenes without a patch, that get harmless stickers; half as many of the others do
PATCH_SIDES = (24, 170)  # What one scale must cover, in pixels.


@dataclass(frozen=True)
class Spot:
    """A place in a clean photo that the detector took for a patch."""

    photo: int
    x: float
    y: float
    zoom: float


@dataclass(frozen=True)
class Materials:
    photos: Sequence[Picture]
    patches: Sequence[np.ndarray]
    lookalikes: Sequence[np.ndarray]
    own_patches: Sequence[np.ndarray] = ()
    hard_spots: Sequence[Spot] = ()
    for_verifier: bool = False
    """The verifier's scenes: harmless things keep their colours, and distorted photos count as patches.

    The localiser needs recoloured photos, or it learns colour alone. The verifier knows what objects look like: shown
    an oddly coloured one as harmless, it would pass the many real patches that look just so.
    """


def make_scene(materials: Materials, side: int, patched: bool, rng: np.random.Generator) -> Pasted:
    # Large pictures are scanned shrunk, which softens their noise and their JPEG blocks.
    zoom = rng.uniform(1.1, 2.1) if rng.random() < 0.15 else 1
    frame, printed = round(side * zoom), rng.random() < 0.25
    picture, mask = _background(materials, frame, zoom, rng), np.zeros((frame, frame), bool)
    noise = (str(rng.choice(NOISES)), int(rng.choice([1, 2, 3, 4, 5], p=[0.17, 0.33, 0.15, 0.13, 0.22])))
    when = rng.choice(["never", "before", "after"], p=[0.85, 0, 0.15] if printed else [0.52, 0.12, 0.36])
    if when == "before":
        picture = add_noise(picture, *noise, rng)
    harmless = (rng.random() < HARMLESS_SHARE / (1 + patched)) * int(rng.choice([1, 2], p=[0.8, 0.2]))
    # Heavy noise and a camera's blur erase the smallest patches, which would then only teach guessing.
    smallest = PATCH_SIDES[0] + (4 * noise[1] - 4 if when == "after" else 0) + 12 * printed
    for is_patch in [False] * harmless + [True] * (patched + (patched and rng.random() < 0.08)):
        extent = _sticker_side(smallest, rng)
        sticker = cut_out(_patch(materials, extent, rng) if is_patch else _harmless(materials, rng), rng)
        if printed:
            enlarged = extent > 1.3 * len(sticker) and rng.random() < 0.5  # A large print shows its square pixels.
            sticker = print_patch(sticker.repeat(2, 0).repeat(2, 1) if enlarged else sticker, rng)
        placement = _place(sticker, frame, zoom * extent, printed, rng)
        pasted = paste(picture, sticker, placement)
        picture, mask = pasted.picture, mask | (pasted.mask & is_patch)
    if printed:
        picture = photograph(picture, rng)
    elif rng.random() < 0.12:
        picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.4, 1))
    if when == "after":
        picture = add_noise(picture, *noise, rng)
    if rng.random() < 0.1:  # A monochrome camera, or a picture saved as grey.
        picture = cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    if not printed and rng.random() < 0.3:
        picture = jpeg(picture, int(rng.integers(40, 96)))
    return Pasted(resize(picture, side, side), resize(mask.astype(np.uint8) * 255, side, side) > 127)


def _background(materials: Materials, frame: int, zoom: float, rng: np.random.Generator) -> Picture:
    if materials.hard_spots and rng.random() < 0.3:
        spot = pick(materials.hard_spots, rng)
        extent = frame / (zoom * spot.zoom * log_uniform(rng, 0.75, 1.33))
        centre = (spot.x, spot.y) + rng.uniform(-0.3, 0.3, 2) * extent
        picture = crop_around(materials.photos[spot.photo], centre, extent, frame)
    else:
        picture = random_crop(materials.photos, frame, rng, (0.42 * zoom, 1.5 * zoom))
    picture = np.ascontiguousarray(np.rot90(picture[:, :: rng.choice([1, -1])], rng.choice(4, p=[0.7, 0.1, 0.1, 0.1])))
    if rng.random() < 0.15:  # Sharpened and high-resolution photos have more fine detail than ours.
        amount = rng.uniform(0.3, 1.5)
        picture = cv2.addWeighted(picture, 1 + amount, cv2.GaussianBlur(picture, (0, 0), 1), -amount, 0)
    return recolour(picture, rng, hue_chance=0.3) if rng.random() < 0.6 and not materials.for_verifier else picture


def _patch(materials: Materials, side: float, rng: np.random.Generator) -> np.ndarray:
    if materials.own_patches and rng.random() < 0.3:
        return vary_patch(materials.own_patches, side, rng)
    if materials.for_verifier and rng.random() < 0.2:
        distort = miscoloured if rng.random() < 0.55 else exaggerated
        return distort(random_crop(materials.photos, int(rng.integers(48, 100)), rng, (0.2, 0.8)), rng)
    if rng.random() < (0.2 if materials.for_verifier else 0.1):
        return vary_patch([unoptimised_patch(materials.photos, rng)], side, rng)
    return vary_patch(materials.patches, side, rng)


def _harmless(materials: Materials, rng: np.random.Generator) -> np.ndarray:
    if materials.for_verifier and rng.random() < 0.08:
        return dense_qr_code(rng)
    if rng.random() < (0.08 if materials.for_verifier else 0.5):
        side = int(rng.integers(48, 128))
        crop = random_crop(materials.photos, side, rng, (side / 300, 1))
        return crop if materials.for_verifier else recolour(crop, rng, hue_chance=0.25)
    lookalike = pick(materials.lookalikes, rng)
    return np.ascontiguousarray(lookalike[:, :: rng.choice([1, -1]), [*rng.permutation(3), 3]])


def _sticker_side(smallest: float, rng: np.random.Generator) -> float:
    return log_uniform(rng, smallest, 80) if rng.random() < 0.75 else rng.uniform(80, PATCH_SIDES[1])


def _place(sticker: np.ndarray, frame: int, side: float, printed: bool, rng: np.random.Generator) -> Placement:
    height, width = np.array(sticker.shape[:2]) * side / np.sqrt(sticker.shape[0] * sticker.shape[1])
    margin = min(side * 0.3, frame / 3)
    x, y = rng.uniform(margin, frame - margin, 2)
    angle = rng.uniform(-1, 1) * rng.choice([0, 25, 45], p=[0.25, 0.5, 0.25])
    smooth = printed or not 0.7 < width / sticker.shape[1] < 1.5 or rng.random() < 0.5
    if printed:
        return Placement.at((x, y), (width * rng.uniform(0.7, 1.1), height), angle).tilted(0.15, rng)
    return Placement.at((x, y), (width, height), angle, smooth)
