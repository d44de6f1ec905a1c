"""The demo's pictures, made from bundled public-domain photos and patches of our own. See CREDITS.md here."""

from pathlib import Path

from unpatch.media import read_picture, write_png
from unpatch.threats import Placement, add_noise, paste_all, photograph, print_patch

_HERE = Path(__file__).parent


def write_demo_pictures(out: Path) -> Path:
    """Writes the pictures to a folder in `out`, and returns that folder."""
    astronaut, cat, coffee, rocket = (
        read_picture(_HERE / f"{name}.jpg") for name in ("astronaut", "cat", "coffee", "rocket")
    )
    patch = _HERE / "patch.png"
    on_coffee = paste_all(coffee, [(patch, Placement.at((490, 90), 80, 12))]).picture
    on_cat = paste_all(
        cat, [(print_patch(patch, seed=1), Placement.at((375, 220), 100, -10).tilted(0.12, seed=1))]
    ).picture
    pictures = {
        "astronaut": astronaut,
        "astronaut-patch": paste_all(astronaut, [(patch, Placement.at((420, 400), 90, -15))]).picture,
        "cat": cat,
        "cat-printed-patch": photograph(on_cat, seed=1),
        "coffee-patch-noise": add_noise(on_coffee, "gaussian", 2, seed=1),
        "rocket-noise": add_noise(rocket, "impulse", 2, seed=1),
    }
    for name, picture in pictures.items():
        write_png(out / "pictures" / f"{name}.png", picture, overwrite=False)
    return out / "pictures"
