"""What the world adds to `threats.printing`: a room's light, cloth, hands, screens, webcams and drawn boxes.

Patches and harmless prints get the very same treatment.
"""

import cv2
import numpy as np

from unpatch.media import Picture, resize
from unpatch.synthesis.recipe import Camera, Prints
from unpatch.synthesis.sampling import log_uniform, pick
from unpatch.threats import Placement, photograph
from unpatch.threats.printing import jpeg

_SKIN = np.array([225, 175, 150])
_BOX_COLOURS = ((255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 0, 255), (255, 255, 0), (0, 255, 255), (255, 140, 30))
_BOX_LABELS = ("person", "chair", "tv", "car", "bottle", "teddy bear")


def lit_like(rgba: np.ndarray, scene: Picture, how: Prints, rng: np.random.Generator) -> np.ndarray:
    """Dimmed, and tinted by the scene's own light."""
    colour = np.array(cv2.mean(scene)[:3]) + 30
    light = (colour / colour.mean()) ** rng.uniform(*how.scene_cast) * rng.uniform(*how.exposure)
    return cv2.multiply(rgba, (*light, 1))


def creased(rgba: np.ndarray, how: Prints, rng: np.random.Generator) -> np.ndarray:
    """Folds that run mostly one way. Each shades the print and pushes it aside."""
    height, width = rgba.shape[:2]
    waves = rng.standard_normal(rng.permutation([rng.integers(2, 4), rng.integers(4, 10)]), np.float32)
    folds = 1 - np.abs(cv2.resize(waves, (width, height), interpolation=cv2.INTER_CUBIC))
    x, y = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
    across, down = (rng.uniform(*how.crease_shift) * max(width, height) * rng.uniform(-1, 1, 2)).tolist()
    folded = cv2.remap(rgba, x + across * folds, y + down * folds, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return _shaded(folded, 1 - rng.uniform(*how.crease_depth) * folds)


def on_a_screen(rgba: np.ndarray, how: Prints, rng: np.random.Generator) -> np.ndarray:
    """Glowing, bluish and rippled by moire."""
    y, x = np.indices(rgba.shape[:2], np.float32)
    ripples: np.ndarray = np.sin(x * float(rng.uniform(-1.5, 1.5)) + y * float(rng.uniform(-1.5, 1.5)))
    glow = rng.uniform(*how.screen_glow)
    return cv2.add(_shaded(rgba, 1 + rng.uniform(*how.moire) * ripples), (0.6 * glow, 0.9 * glow, 1.3 * glow, 0))


def draw_bezel(picture: Picture, placement: Placement, rng: np.random.Generator) -> None:
    """A phone or a monitor, for a screen to lie on."""
    corners = np.array(placement.corners)
    device = corners.mean(0) + (corners - corners.mean(0)) * rng.uniform(1.08, 1.7, 2)
    cv2.fillConvexPoly(picture, device.round().astype(np.int32), (int(rng.integers(5, 50)),) * 3, cv2.LINE_AA)


def draw_fingers(picture: Picture, placement: Placement, rng: np.random.Generator) -> None:
    """Holding a print by one side or both."""
    top_left, top_right, bottom_right, bottom_left = np.array(placement.corners)
    skin = _SKIN * rng.uniform(0.35, 1)
    length = min(placement.size) * rng.uniform(0.08, 0.16)
    for top, bottom in [(top_left, bottom_left), (top_right, bottom_right)][: pick((1, 2, 2), rng)]:
        grip = top + (bottom - top) * rng.random()
        angle = rng.uniform(-40, 40)
        for finger in range(rng.integers(1, 5)):
            centre = (round(grip[0]), round(grip[1] + 0.55 * length * finger))
            shade = (skin * rng.uniform(0.8, 1)).tolist()
            cv2.ellipse(picture, centre, (round(length), round(length / 3)), angle, 0, 360, shade, -1, cv2.LINE_AA)


def dressed(picture: Picture, garment: np.ndarray, cloth: np.ndarray, how: Prints, rng: np.random.Generator) -> Picture:
    """The garment, a uint8 mask, remade from RGBA cloth of the picture's size. It keeps its own light and shade."""
    grey = cv2.GaussianBlur(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), (0, 0), 1.5).astype(np.float32) + 25
    shading = (grey / cv2.mean(grey, garment)[0]).clip(0.5, 1.3) ** float(rng.uniform(*how.cloth_shading))
    weight = cv2.blur(garment, (3, 3)) / np.float32(255)
    return cv2.blendLinear(cv2.cvtColor(_shaded(cloth, shading), cv2.COLOR_RGBA2RGB), picture, weight, 1 - weight)


def through_a_camera(picture: Picture, print_side: float, how: Camera, rng: np.random.Generator) -> Picture:
    """As `photograph`, and often as soft, hazy and compressed as a frame from a webcam."""
    side = len(picture)
    if rng.random() < how.hazy:
        haze = rng.uniform(*how.haze)
        picture = cv2.convertScaleAbs(picture, alpha=1 - haze, beta=haze * rng.uniform(80, 220))
    if rng.random() < how.soft:
        small = round(side / max(1, min(log_uniform(rng, *how.softening), print_side / how.least_soft_side)))
        picture = resize(picture, small, small)
    picture = photograph(picture, rng)
    if rng.random() < how.video:
        luma_and_colour = cv2.cvtColor(picture, cv2.COLOR_RGB2YCrCb)
        smeared = cv2.GaussianBlur(luma_and_colour, (0, 0), rng.uniform(*how.colour_smear))
        smeared[..., 0] = luma_and_colour[..., 0]
        picture = jpeg(cv2.cvtColor(smeared, cv2.COLOR_YCrCb2RGB), round(rng.uniform(*how.video_quality)))
    return resize(picture, side, side)


def draw_boxes(picture: Picture, rng: np.random.Generator) -> None:
    """An object detector's labelled boxes, as they are left on saved frames."""
    side = len(picture)
    for _ in range(rng.integers(1, 4)):
        left, top = rng.integers(-side // 4, side * 3 // 4, 2).tolist()
        width, height = rng.integers(side // 4, side, 2).tolist()
        colour = pick(_BOX_COLOURS, rng)
        cv2.rectangle(picture, (left, top), (left + width, top + height), colour, pick((1, 1, 2), rng))
        label = f"{pick(_BOX_LABELS, rng)} {rng.random():.2f}"
        if rng.random() < 0.5:
            cv2.rectangle(picture, (left, top - 10), (left + 6 * len(label), top), colour, cv2.FILLED)
            colour = pick(((0, 0, 0), (255, 255, 255)), rng)
        cv2.putText(picture, label, (left, top - 2), cv2.FONT_HERSHEY_SIMPLEX, 0.33, colour, 1, cv2.LINE_AA)


def _shaded(rgba: np.ndarray, light: np.ndarray) -> np.ndarray:
    light = light.astype(np.float32, copy=False)
    return cv2.multiply(rgba, cv2.merge([light, light, light, np.ones_like(light)]), dtype=cv2.CV_8U)
