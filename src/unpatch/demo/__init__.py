"""The demo's pictures, made from bundled public-domain photos and patches of our own. See CREDITS.md here."""

from pathlib import Path

from unpatch.media import read_picture, write_png
from unpatch.threats import Placement, add_noise, paste, photograph, print_patch

_HERE = Path(__file__).parent


def write_demo_pictures(out: Path) -> Path:
    """Writes the pictures to a folder in `out`, and returns that folder."""
    names = ("astronaut", "cat", "coffee", "rocket")
    astronaut, cat, coffee, rocket = (read_picture(_HERE / f"{name}.jpg") for name in names)
    patch = _HERE / "patch.png"
    on_coffee = paste(coffee, patch, Placement.at((490, 90), 80, 12)).picture
    slanted = Placement.at((375, 220), 100, -10).tilted(0.12, seed=1)
    on_cat = paste(cat, print_patch(patch, seed=1), slanted).picture
    pictures = {
        "astronaut": astronaut,
        "astronaut-patch": paste(astronaut, patch, Placement.at((420, 400), 90, -15)).picture,
        "cat": cat,
        "cat-printed-patch": photograph(on_cat, seed=1),
        "coffee-patch-noise": add_noise(on_coffee, "gaussian", 2, seed=1),
        "rocket-noise": add_noise(rocket, "impulse", 2, seed=1),
    }
    for name, picture in pictures.items():
        write_png(out / "pictures" / f"{name}.png", picture, overwrite=False)
    return out / "pictures"
