"""Every tuned number of the scene generator. A detector's file records the recipe that made it.

A lone number is a chance, a pair is a range to draw from, and a dict gives weights to choose by.
"""

from dataclasses import dataclass, field

from unpatch.synthesis.sampling import Range


@dataclass(frozen=True)
class Backgrounds:
    kinds: dict[str, float] = field(
        default_factory={"photo": 0.48, "harmless": 0.24, "hard_negative": 0.24, "pixel_art": 0.04}.copy
    )
    zoom: Range = (0.42, 1.5)
    hard_negative_zoom: Range = (0.75, 1.33)
    hard_negative_shift: float = 0.3
    turned: float = 0.2
    sharpened: float = 0.15
    """Sharpened and high-resolution photos have more fine detail than ours."""
    sharpening: Range = (0.3, 1.5)
    recoloured: float = 0.5


@dataclass(frozen=True)
class Colours:
    saturation: Range = (0.55, 1.7)
    contrast: Range = (0.7, 1.35)
    brightness_spread: float = 14
    cast_spread: float = 5
    other_hues: float = 0.3


@dataclass(frozen=True)
class Patches:
    kinds: dict[str, float] = field(default_factory={"real": 0.44, "bank": 0.48, "unoptimised": 0.08}.copy)
    turned: float = 0.5
    blended: float = 0.08
    """Four side by side, as busy as high-resolution attacks are."""
    blend_beyond: Range = (1.4, 2.8)
    """Also blended when it would be enlarged by more than this."""
    cropped: float = 0.45
    crop_share: Range = (0.5, 0.95)
    softened: float = 0.12
    softness: Range = (0.4, 0.9)
    tinted: float = 0.1
    faded: float = 0.15
    """Rainbow colours are the easiest cue, and not every attack has them."""
    colour_kept: Range = (0.15, 0.7)
    harsher: float = 0.2
    gain: Range = (1.1, 1.9)
    uneven: float = 0.05
    """Attacks on detectors change a flat sheet only where it pays."""
    recoloured: float = 0.55


@dataclass(frozen=True)
class Stickers:
    """Patches and harmless things alike."""

    harmless_kinds: dict[str, float] = field(default_factory={"photo": 0.27, "harmless": 0.38, "lookalike": 0.35}.copy)
    harmless_pasted: float = 0.22
    harmless_printed: float = 0.6
    beside_a_patch: float = 0.08
    second_patch: float = 0.08
    sides: Range = (24, 170)
    """What one scale must cover, in pixels."""
    usual_side: float = 84
    larger_than_usual: float = 0.22
    printed_least_side: float = 32
    least_contrast: Range = (12, 36)
    """In grey levels, at the size shown. A fainter one is strengthened, or it would teach that grey is a patch."""
    printed_least_contrast: Range = (36, 62)
    """Only a patch of high contrast still works on paper."""
    side_per_severity: float = 4
    """Heavy noise erases the smallest patches, which would then only teach guessing."""
    max_angles: tuple[float, ...] = (0, 25, 25, 45)
    oblong: float = 0.25
    outlines: dict[str, float] = field(default_factory={"square": 0.68, "round": 0.22, "ragged": 0.1}.copy)


@dataclass(frozen=True)
class Prints:
    places: dict[str, float] = field(
        default_factory={"anywhere": 0.3, "worn": 0.22, "held": 0.22, "screen": 0.06, "garment": 0.2}.copy
    )
    least_side_on_people: float = 36
    share_of_chest: Range = (0.5, 1.1)
    tile_share_of_chest: Range = (0.35, 1.3)
    off_centre: float = 0.25
    """How far a person may stand from the scene's middle, in shares of its side."""
    off_chest: float = 1 / 12
    most_zoom: float = 2.4
    foreshortening: Range = (0.7, 1.1)
    tilt: float = 0.13
    exposure: Range = (0.68, 1.2)
    scene_cast: Range = (0, 0.5)
    """How far the scene's mean colour tints the print."""
    creased: float = 0.25
    """For a print that is not worn. One that is always is."""
    crease_depth: Range = (0.04, 0.2)
    crease_shift: Range = (0.005, 0.035)
    cloth_shading: Range = (0.3, 1)
    fingers: float = 0.6
    screen_glow: Range = (0, 50)
    moire: Range = (0, 0.08)


@dataclass(frozen=True)
class Camera:
    soft: float = 0.5
    softening: Range = (1.1, 2.2)
    """The picture is shrunk by this factor and enlarged again."""
    least_soft_side: float = 30
    """Softening leaves a print at least this many true pixels."""
    hazy: float = 0.2
    haze: Range = (0.05, 0.25)
    video: float = 0.3
    video_quality: Range = (25, 65)
    colour_smear: Range = (0.6, 1.6)
    drawn_boxes: float = 0.3
    noisy: float = 0.06


@dataclass(frozen=True)
class Digital:
    """What happens to a scene that was never printed."""

    noise: dict[str, float] = field(default_factory={"never": 0.48, "before": 0.12, "after": 0.4}.copy)
    severities: tuple[float, ...] = (0.17, 0.35, 0.14, 0.12, 0.22)
    blurred: float = 0.1
    blur: Range = (0.4, 1)
    jpeg: float = 0.3
    jpeg_quality: Range = (40, 96)
    tiled: float = 0.04
    tile_side: Range = (28, 110)
    tiled_extent: Range = (0.8, 2)
    drawn_boxes: float = 0.03


@dataclass(frozen=True)
class SceneRecipe:
    printed: float = 0.42
    shrunk: float = 0.15
    """Large pictures are scanned shrunk, which softens their noise and their JPEG blocks."""
    shrinking: Range = (1.1, 2.1)
    grey: float = 0.05
    lookalike_kinds: dict[str, float] = field(
        default_factory={"logo": 0.44, "qr": 0.2, "barcode": 0.04, "text": 0.12, "pattern": 0.12, "cartoon": 0.08}.copy
    )
    backgrounds: Backgrounds = field(default_factory=Backgrounds)
    colours: Colours = field(default_factory=Colours)
    patches: Patches = field(default_factory=Patches)
    stickers: Stickers = field(default_factory=Stickers)
    prints: Prints = field(default_factory=Prints)
    camera: Camera = field(default_factory=Camera)
    digital: Digital = field(default_factory=Digital)
