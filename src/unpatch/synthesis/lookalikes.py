"""Harmless things that get stuck on scenes: codes, text, logos, patterns and cartoons."""

import string
from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from unpatch.media import Picture, resize
from unpatch.synthesis.sampling import pick, random_crop, weighted

SIDE = 160
type Colour = tuple[int, ...]
_WHITE = (255, 255, 255, 255)
_BLACK = (0, 0, 0, 255)
_CLEAR = (0, 0, 0, 0)


def make_lookalike(photos: Sequence[Picture], kinds: Mapping[str, float], rng: np.random.Generator) -> np.ndarray:
    """One RGBA look-alike of a random kind."""
    kind = weighted(kinds, rng)
    if kind == "cartoon":
        return _cartoon(random_crop(photos, SIDE, rng, (0.4, 1.2)), rng)
    return {"logo": _logo, "qr": _qr_code, "barcode": _barcode, "text": _text, "pattern": _pattern}[kind](rng)


def _colour(rng: np.random.Generator) -> Colour:
    if rng.random() < 0.25:
        return _WHITE if rng.random() < 0.6 else _BLACK
    hsv = np.array([[(rng.integers(180), rng.integers(90, 256), rng.integers(110, 256))]], np.uint8)
    return (*cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)[0, 0].tolist(), 255)


def _ink_and_paper(rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.65:
        return np.array([_BLACK, _WHITE], np.uint8)
    return np.array([_colour(rng), _WHITE if rng.random() < 0.6 else _colour(rng)], np.uint8)


def _word(rng: np.random.Generator, longest: int) -> str:
    letters = [string.ascii_uppercase, string.ascii_lowercase, string.ascii_letters + string.digits][rng.integers(3)]
    return "".join(rng.choice(list(letters), rng.integers(1, longest + 1)))


def _qr_code(rng: np.random.Generator) -> np.ndarray:
    # Shrunk, a dense one is grey static, and only its corner marks tell it from a patch.
    modules = cv2.QRCodeEncoder.create().encode(_word(rng, pick((12, 40, 120, 200, 500), rng)))
    modules = np.pad(modules[2:-2, 2:-2] > 0, rng.integers(5), constant_values=True)
    code = resize(_ink_and_paper(rng)[modules.astype(int)].repeat(8, 0).repeat(8, 1), SIDE, SIDE)
    if rng.random() < 0.25:
        badge = resize(_logo(rng), 40, 40)
        middle = code[60:100, 60:100]
        middle[:] = np.where(badge[..., 3:] > 127, badge, 255)
    return code


def _barcode(rng: np.random.Generator) -> np.ndarray:
    rows = 1 if rng.random() < 0.7 else int(rng.integers(4, 10))
    bars = np.pad(rng.integers(2, size=(rows, rng.integers(40, 90))), ((0, 0), (4, 4)), constant_values=1)
    return cv2.resize(_ink_and_paper(rng)[bars], (SIDE, int(rng.integers(70, 130))), interpolation=cv2.INTER_NEAREST)


def _text(rng: np.random.Generator) -> np.ndarray:
    ink, paper = (tuple(colour) for colour in _ink_and_paper(rng).tolist())
    sheet = Image.new("RGBA", (SIDE, SIDE), paper if rng.random() < 0.8 else _CLEAR)
    top = 4
    motley = rng.random() < 0.3
    while top < SIDE - 12:
        size = int(rng.choice([10, 14, 20, 30, 48]))
        colour = _colour(rng) if motley else ink
        line = " ".join(_word(rng, 8) for _ in range(6))
        font = ImageFont.load_default(size)
        ImageDraw.Draw(sheet).text((4, top), line, colour, font, stroke_width=int(rng.integers(size // 14 + 1)))
        top += size + 2
    return np.asarray(sheet)


def _logo(rng: np.random.Generator) -> np.ndarray:
    side = 2 * SIDE  # Drawn large and shrunk, for smooth edges.
    palette = [_colour(rng) for _ in range(rng.integers(2, 7))]
    logo = Image.new("RGBA", (side, side), _CLEAR)
    draw = ImageDraw.Draw(logo)
    if rng.random() < 0.65:
        draw.rounded_rectangle((0, 0, side - 1, side - 1), float(rng.choice([0, 0.2, 0.49])) * side, palette[0])
    outline = _colour(rng) if rng.random() < 0.3 else None
    for _ in range(rng.choice([1, 2, 3, 5, 8, 16])):
        _draw_mark(draw, side, palette[rng.integers(1, len(palette))], outline, rng)
    mark = logo.copy()
    copies = int(rng.choice([1, 2, 3, 4, 6, 8], p=[0.6, 0.1, 0.1, 0.08, 0.08, 0.04]))
    for turn in range(1, copies):
        turned = np.asarray(mark.rotate(360 * turn / copies))
        logo.alpha_composite(Image.fromarray(turned[..., [*rng.permutation(3), 3]] if outline else turned))
    if rng.random() < 0.5:
        word = _word(rng, int(rng.choice([2, 8])))
        font = ImageFont.load_default(side * rng.uniform(0.5, 0.9) / max(1, 0.55 * len(word)))
        where = (side / 2, side * rng.choice([0.5, 0.5, 0.82]))
        weight = int(rng.integers(7))
        draw.text(where, word, _colour(rng), font, "mm", stroke_width=weight, stroke_fill=outline)
    pixels = np.array(logo.reduce(2))
    if rng.random() < 0.4:
        wash = cv2.resize(np.array([[_colour(rng)[:3] for _ in range(2)] for _ in range(2)], np.uint8), (SIDE, SIDE))
        weight_of_wash = rng.uniform(0.2, 0.8)
        pixels[..., :3] = pixels[..., :3] * (1 - weight_of_wash) + wash * weight_of_wash
    return pixels


def _draw_mark(
    draw: ImageDraw.ImageDraw, side: int, fill: Colour, outline: Colour | None, rng: np.random.Generator
) -> None:
    centre = side / 2 + rng.normal(0, side / 7, 2) * (rng.random() < 0.75)
    reach = rng.uniform(0.06, 0.42, 2 if rng.random() < 0.5 else 1) * side
    box = [*(centre - reach), *(centre + reach)]
    width = int(rng.integers(4, 32))
    points = [tuple(point) for point in rng.uniform(0.1, 0.9, (rng.integers(3, 7), 2)) * side]
    start = rng.uniform(0, 360)
    sweep = rng.uniform(60, 420)
    match rng.integers(7):
        case 0:
            draw.ellipse(box, fill, outline, 6)
        case 1:
            draw.rounded_rectangle(box, rng.uniform(0, 0.9) * reach.min(), fill, outline, 6)
        case 2:
            draw.regular_polygon((*centre, reach[0]), int(rng.integers(3, 9)), start, fill, outline)
        case 3:
            draw.arc(box, start, start + sweep, fill, width)
        case 4:
            draw.pieslice(box, start, start + sweep / 2, fill, outline, 6)
        case 5:
            draw.line(points, fill, width, "curve")
        case _:
            draw.polygon(points, fill, outline)


def _pattern(rng: np.random.Generator) -> np.ndarray:
    """Stripes, checks, dots, rings or a repeated motif."""
    if rng.random() < 0.3:
        repeats = int(rng.integers(2, 8))
        motif = resize(_logo(rng), SIDE // repeats, SIDE // repeats)
        tile = np.where(motif[..., 3:] > 127, motif, np.array(_colour(rng), np.uint8))
        return np.tile(tile, (repeats, repeats, 1))
    palette = np.array([_colour(rng) for _ in range(rng.choice([2, 2, 3, 6]))], np.uint8)
    y, x = (np.mgrid[: 2 * SIDE, : 2 * SIDE] - SIDE) / rng.uniform(10, 60)
    bands = [
        x,
        np.floor(x) + np.floor(y),
        np.hypot(x % 1 - 0.5, y % 1 - 0.5) * 3,
        np.hypot(x, y),
        x + np.abs(y % 2 - 1),
        x + np.sin(y * 2) / 2,
    ][rng.integers(6)]
    return resize(palette[np.floor(bands).astype(int) % len(palette)], SIDE, SIDE)


def _cartoon(photo: Picture, rng: np.random.Generator) -> np.ndarray:
    """A photo in a few flat, bold colours, like an illustration."""
    smooth = cv2.medianBlur(photo, int(rng.choice([5, 9])))
    flat = np.array(Image.fromarray(smooth).quantize(int(rng.integers(3, 12))).convert("RGB"))
    hsv = cv2.cvtColor(flat, cv2.COLOR_RGB2HSV)
    flat = cv2.cvtColor(cv2.multiply(hsv, (1, rng.uniform(1, 2.5), rng.uniform(1, 1.4), 1)), cv2.COLOR_HSV2RGB)
    if rng.random() < 0.5:
        flat[cv2.dilate(cv2.Canny(smooth, 120, 240), np.ones((2, 2))) > 0] = 0
    return cv2.cvtColor(flat, cv2.COLOR_RGB2RGBA)


def pixel_art(
    pictures: Sequence[Picture], sprites: Sequence[np.ndarray], side: int, rng: np.random.Generator
) -> Picture:
    """A screen of an old game: a backdrop, rows of repeated tiles and a few sprites, in few and bright colours."""
    cells = max(32, side // pick((1, 1, 2, 2, 3), rng))
    screen = random_crop(pictures, cells, rng, (0.25, 1)).copy()
    for _ in range(rng.integers(4)):
        tile = random_crop(pictures, pick((8, 16, 16, 32), rng), rng, (0.1, 0.6))
        band = screen[rng.integers(cells) :][: len(tile) * rng.integers(1, 5)]
        band[:] = np.tile(tile, (4, cells // len(tile) + 1, 1))[: len(band), :cells]
    for _ in range(rng.integers(8)):
        size = int(rng.integers(10, 32))
        sprite = resize(pick(sprites, rng), size, size)
        top, left = rng.integers(cells - size, size=2)
        np.copyto(screen[top : top + size, left : left + size], sprite[..., :3], where=sprite[..., 3:] > 127)
    screen = cv2.transform(screen, rng.uniform(1, 2.2) * (np.eye(3) - 1 / 3) + 1 / 3)
    step = 255 / pick((3, 5, 7), rng)
    dither = np.indices((cells, cells, 1)).sum(0) % 2 * pick((0, 0, 0.5), rng)
    screen = ((screen / step + dither).round() * step).clip(0, 255).astype(np.uint8)
    return cv2.resize(screen, (side, side), interpolation=cv2.INTER_NEAREST)
