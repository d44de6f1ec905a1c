"""Many patches from few: other crops, colours, sharpness and outlines, and the kinds that need no optimiser."""

from collections.abc import Sequence

import cv2
import numpy as np

from unpatch.media import Picture, resize
from unpatch.synthesis.recipe import Colours, SceneRecipe, Stickers
from unpatch.synthesis.sampling import log_uniform, pick, random_crop, weighted

_MOST_STRENGTHENING = 4


def vary_patch(patches: Sequence[np.ndarray], side: float, recipe: SceneRecipe, rng: np.random.Generator) -> np.ndarray:
    """One of the patches, to be shown `side` pixels wide, as another attack's settings might have made it.

    It is RGBA if it has a shape of its own, and otherwise RGB.
    """
    how = recipe.patches
    patch = pick(patches, rng)[:, :: pick((1, -1), rng)]
    if rng.random() < how.turned:
        patch = np.rot90(patch, int(rng.integers(4)))
    shaped = patch.shape[2] == 4 and patch[..., 3].min() < 128
    colour = np.ascontiguousarray(patch[..., :3])
    if not shaped:
        if side > len(colour) * rng.uniform(*how.blend_beyond) or rng.random() < how.blended:
            colour = _blend_four(resize(colour, len(colour), len(colour)), rng)
        if side < len(colour) and rng.random() < how.cropped:
            colour = random_crop([colour], max(1, round(len(colour) * rng.uniform(*how.crop_share))), rng, (1, 1))
    if side < len(colour):
        colour = resize(colour, max(1, round(colour.shape[1] * side / len(colour))), round(side))
    colour = _restyled(colour, recipe, rng)
    if not shaped:
        return colour
    return np.dstack([colour, resize(np.ascontiguousarray(patch[..., 3]), *colour.shape[1::-1])])


def _restyled(patch: Picture, recipe: SceneRecipe, rng: np.random.Generator) -> Picture:
    how = recipe.patches
    if rng.random() < how.softened:
        patch = cv2.GaussianBlur(patch, (0, 0), rng.uniform(*how.softness))
    if rng.random() < how.tinted:
        patch = _tinted(patch, rng)
    elif rng.random() < how.faded:
        kept = rng.uniform(*how.colour_kept)
        patch = cv2.transform(patch, kept * np.eye(3) + (1 - kept) * rng.dirichlet((2, 2, 2)))
    if rng.random() < how.harsher:
        patch = _stretched(patch, rng.uniform(*how.gain))
    if rng.random() < how.uneven:
        patch = _on_flat_sheet(patch, rng)
    return recolour(patch, recipe.colours, rng) if rng.random() < how.recoloured else patch


def legible(motif: np.ndarray, least_contrast: float) -> np.ndarray:
    """An RGB or RGBA motif, with its contrast raised if it is fainter than that. The finest grain does not count."""
    colour = np.ascontiguousarray(motif[..., :3])
    contrast = float(cv2.meanStdDev(cv2.blur(colour, (2, 2)))[1].mean())
    if contrast >= least_contrast:
        return motif
    gain = least_contrast / max(contrast, least_contrast / _MOST_STRENGTHENING)
    return np.dstack([_stretched(colour, gain), motif[..., 3:]])


def _stretched(patch: Picture, gain: float) -> Picture:
    means = np.array(cv2.mean(patch)[:3])[:, None]
    return cv2.transform(patch, np.hstack([gain * np.eye(3), (1 - gain) * means]))


def _on_flat_sheet(patch: Picture, rng: np.random.Generator) -> Picture:
    weight = cv2.resize(rng.random((4, 4), np.float32), patch.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    weight = (weight * 1.6).clip(0.1, 1)
    sheet = np.full_like(patch, rng.normal(rng.uniform(60, 200), 25, 3).clip(0, 255))
    return cv2.blendLinear(patch, sheet, weight, 1 - weight)


def recolour(picture: Picture, how: Colours, rng: np.random.Generator) -> Picture:
    """Other saturation, contrast and brightness, and now and then other hues."""
    saturation = log_uniform(rng, *how.saturation)
    contrast = log_uniform(rng, *how.contrast)
    mixing = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    if rng.random() < how.other_hues:
        mixing = mixing[rng.permutation(3)]
    offset = 128 * (1 - contrast) + rng.normal(0, how.brightness_spread) + rng.normal(0, how.cast_spread, (3, 1))
    return cv2.transform(picture, np.hstack([mixing, offset]))


def unoptimised_patch(photos: Sequence[Picture], rng: np.random.Generator) -> Picture:
    """What random search and short attacks leave behind: static, blocks of pure colour, or an overdriven photo."""
    side = int(rng.integers(40, 80))
    kind = rng.random()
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


def cut_out(sticker: np.ndarray, how: Stickers, rng: np.random.Generator) -> np.ndarray:
    """As RGBA with a random outline: square, oblong, round or ragged. One that has a shape keeps it."""
    if sticker.shape[2] == 4:
        return sticker
    if rng.random() < how.oblong:
        kept = np.s_[: max(1, round(min(sticker.shape[:2]) * rng.uniform(0.55, 1)))]
        sticker = sticker[kept] if rng.random() < 0.5 else sticker[:, kept]
    rgba = cv2.cvtColor(sticker, cv2.COLOR_RGB2RGBA)
    outline = weighted(how.outlines, rng)
    if outline == "square":
        return rgba
    corners = 32 if outline == "round" else int(rng.integers(5, 12))
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + rng.random()
    radii = 1 if outline == "round" else rng.uniform(0.7, 1.25, (corners, 1))
    points = (np.stack([np.cos(angles), np.sin(angles)], 1) * radii + 1) / 2 * (np.array(rgba.shape[1::-1]) - 1)
    rgba[..., 3] = cv2.fillPoly(np.zeros(rgba.shape[:2], np.uint8), [points.round().astype(np.int32)], 255)
    return rgba


def tiled(motif: np.ndarray, tile_side: float, side: int, rng: np.random.Generator) -> Picture:
    """A square covered with copies of the motif, at any angle."""
    tile_side = max(2, round(tile_side))
    tile = resize(np.ascontiguousarray(motif[..., :3]), tile_side, tile_side)
    turn = cv2.getRotationMatrix2D(rng.uniform(0, tile_side, 2), pick((0, rng.uniform(-45, 45)), rng), 1)
    return cv2.warpAffine(tile, turn, (side, side), borderMode=pick((cv2.BORDER_WRAP, cv2.BORDER_REFLECT), rng))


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


def _blend_four(patch: Picture, rng: np.random.Generator) -> Picture:
    """Four turned copies of a square patch, overlapping."""
    side = len(patch)
    overlap = side // 4
    ramp = np.minimum(1, np.minimum(np.arange(1, side + 1), np.arange(side, 0, -1)) / (overlap + 1)) ** 3
    window = np.outer(ramp, ramp).astype(np.float32)[..., None]
    total = np.zeros((2 * side - overlap, 2 * side - overlap, 4), np.float32)
    for index in range(4):
        top = index // 2 * (side - overlap)
        left = index % 2 * (side - overlap)
        part = np.ascontiguousarray(np.rot90(patch[:: pick((1, -1), rng)], int(rng.integers(4))))
        total[top : top + side, left : left + side] += cv2.cvtColor(part, cv2.COLOR_RGB2RGBA) * window
    return (total[..., :3] / total[..., 3:] * 255).astype(np.uint8)
