"""Many patches from few: other crops, colours, sharpness and outlines, and the kinds that need no optimiser."""

from collections.abc import Sequence

import cv2
import numpy as np

from unpatch.media import Picture, resize
from unpatch.training.photos import log_uniform, pick, random_crop


def vary_patch(patches: Sequence[np.ndarray], side: float, rng: np.random.Generator) -> np.ndarray:
    """One of the patches, to be shown `side` pixels wide, as another attack's settings might have made it."""
    patch = pick(patches, rng)
    patch = np.ascontiguousarray(np.rot90(patch[:, :: rng.choice([1, -1])], int(rng.integers(4))))
    if patch.shape[2] == 4:  # A user's own, with a shape to keep.
        return patch
    if side > len(patch) * rng.uniform(1.3, 2.6) or (side > 50 and rng.random() < 0.1):
        patch = _blend_four(patch, patches, rng)
    if side < len(patch) and rng.random() < 0.5:
        patch = random_crop([patch], round(len(patch) * rng.uniform(0.6, 0.9)), rng, (1, 1))
    if rng.random() < 0.15:
        patch = cv2.GaussianBlur(patch, (0, 0), rng.uniform(0.4, 0.9))
    if rng.random() < 0.2:
        patch = _tinted(patch, rng)
    elif rng.random() < 0.2:  # Rainbow colours are the easiest cue, and not every attack has them.
        colour = rng.uniform(0.15, 0.6)
        patch = cv2.transform(patch, colour * np.eye(3) + (1 - colour) * rng.dirichlet((2, 2, 2)))
    if rng.random() < (0.8 if patch.std() < 50 else 0.3):  # Long runs of an attack push most values to black or white.
        gain = rng.uniform(1.1, 2.4)
        patch = cv2.addWeighted(patch, gain, patch, 0, 128 * (1 - gain) + rng.normal(0, 20))
    if rng.random() < 0.08:  # Attacks on detectors change a flat sheet only where it pays.
        weight = cv2.resize(rng.random((4, 4), np.float32), patch.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        weight = (weight * 1.6).clip(0.1, 1)
        sheet = np.full_like(patch, rng.normal(rng.uniform(60, 200), 25, 3).clip(0, 255))
        patch = cv2.blendLinear(patch, sheet, weight, 1 - weight)
    return recolour(patch, rng, hue_chance=0.3) if rng.random() < 0.6 else patch


def recolour(picture: Picture, rng: np.random.Generator, hue_chance: float) -> Picture:
    """Other saturation, contrast and brightness, and now and then other hues."""
    saturation, contrast = log_uniform(rng, 0.55, 1.7) * (rng.random() > 0.03), log_uniform(rng, 0.7, 1.35)
    mixing = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    if rng.random() < hue_chance:
        mixing = mixing[rng.permutation(3)]
    offset = 128 * (1 - contrast) + rng.normal(0, 14) + rng.normal(0, 5, (3, 1))
    return cv2.transform(picture, np.hstack([mixing, offset]))


def miscoloured(photo: Picture, rng: np.random.Generator) -> Picture:
    """Real shapes in impossible colours, which is how patches that imitate an object look."""
    vivid = rng.uniform(1.3, 2.5) * (np.eye(3) - 1 / 3) + 1 / 3
    return cv2.transform(photo, vivid[rng.permutation(3)])


def exaggerated(photo: Picture, rng: np.random.Generator) -> Picture:
    """An object in its own colours with harsh edges, which is how a short attack from a photo ends."""
    share, gain = rng.uniform(0.35, 0.8), rng.uniform(1.1, 1.6)
    return cv2.addWeighted(_overdriven(photo, rng), share * gain, photo, (1 - share) * gain, 128 * (1 - gain))


def unoptimised_patch(photos: Sequence[Picture], rng: np.random.Generator) -> Picture:
    """What random search and short attacks leave behind: static, blocks of pure colour, or an overdriven photo."""
    side, kind = int(rng.integers(40, 80)), rng.random()
    if kind < 0.6:
        return _overdriven(random_crop(photos, side, rng, (0.18, 0.7)), rng)
    cells = round(side / log_uniform(rng, 1, 4))
    static = rng.integers(256, size=(cells, cells, 3), dtype=np.uint8)
    if rng.random() < 0.5:
        static = (static > 127) * np.uint8(255)
    patch = cv2.resize(static, (side, side), interpolation=rng.choice([cv2.INTER_NEAREST, cv2.INTER_CUBIC]))
    if kind < 0.85:
        for size in np.sort(rng.exponential(side / 9, rng.integers(30, 200)).astype(int) + 1)[::-1]:
            top, left = rng.integers(side, size=2)
            patch[top : top + size, left : left + size] = rng.integers(2, size=3) * 255
    return patch


def cut_out(sticker: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As RGBA with a random outline: square, oblong, round or irregular. One that has a shape keeps it."""
    if sticker.shape[2] == 4:
        return sticker
    if rng.random() < 0.25:
        kept = np.s_[: max(1, round(min(sticker.shape[:2]) * rng.uniform(0.5, 1)))]
        sticker = sticker[kept] if rng.random() < 0.5 else sticker[:, kept]
    rgba, outline = cv2.cvtColor(sticker, cv2.COLOR_RGB2RGBA), rng.random()
    if outline < 0.4:
        corners = 32 if outline < 0.27 else int(rng.integers(5, 12))
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + rng.random()
        radii = 1 if corners == 32 else rng.uniform(0.7, 1.25, (corners, 1))
        points = (np.stack([np.cos(angles), np.sin(angles)], 1) * radii + 1) / 2 * (np.array(rgba.shape[1::-1]) - 1)
        rgba[..., 3] = cv2.fillPoly(np.zeros(rgba.shape[:2], np.uint8), [points.round().astype(np.int32)], 255)
    return rgba


def _tinted(patch: Picture, rng: np.random.Generator) -> Picture:
    """The same light and dark, mostly in one or two colours, like an object's."""
    grey = cv2.cvtColor(cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB).astype(np.float32)
    tint = rng.normal(0, 45, 3) + rng.normal(0, rng.uniform(5, 40), (3, 3, 3))
    wash = cv2.resize(tint.astype(np.float32), patch.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    wash *= 1.3 - np.abs(grey - 140) / 140  # Black and white take little colour.
    return (grey + (patch - grey) * rng.uniform(0.2, 0.9) + wash).clip(0, 255).astype(np.uint8)


def _overdriven(photo: Picture, rng: np.random.Generator) -> Picture:
    """Every edge pushed to full contrast, with coloured fringes."""
    smooth = cv2.GaussianBlur(photo.astype(np.float32), (0, 0), rng.uniform(0.4, 0.9))
    edges = smooth - cv2.GaussianBlur(smooth, (0, 0), rng.uniform(1.2, 2.5))
    edges *= rng.uniform(50, 100) / (cv2.GaussianBlur(np.abs(edges), (0, 0), 4) + 2)
    fringes = (np.roll(edges, 1, rng.integers(2)) - edges) * rng.normal(0, 0.4, 3).astype(np.float32)
    vivid = smooth + (smooth - smooth.mean(2, keepdims=True)) * rng.uniform(0, 2)
    return (30 + 0.75 * vivid + edges + fringes).clip(0, 255).astype(np.uint8)


def _blend_four(first: Picture, patches: Sequence[np.ndarray], rng: np.random.Generator) -> Picture:
    """A larger patch with more going on, as high-resolution attacks give. Neighbours in the bank share a style."""
    side, start = len(first), int(rng.integers(len(patches)))
    overlap = side // 4
    ramp = np.minimum(1, np.minimum(np.arange(1, side + 1), np.arange(side, 0, -1)) / (overlap + 1)) ** 3
    window = np.outer(ramp, ramp).astype(np.float32)[..., None]
    total = np.zeros((2 * side - overlap, 2 * side - overlap, 4), np.float32)
    for index in range(4):
        top, left = index // 2 * (side - overlap), index % 2 * (side - overlap)
        part = resize(np.ascontiguousarray(patches[(start + index) % len(patches)][..., :3]), side, side)
        total[top : top + side, left : left + side] += cv2.cvtColor(part, cv2.COLOR_RGB2RGBA) * window
    return (total[..., :3] / total[..., 3:] * 255).astype(np.uint8)
