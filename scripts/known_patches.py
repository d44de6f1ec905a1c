"""Picks the patches that `teach` and `calibrate` check recall with, from those that training kept back.

python scripts/known_patches.py default.work/bank src/unpatch/weights/known-patches.png
"""

import sys
from pathlib import Path

import numpy as np

from unpatch.media import resize, write_png
from unpatch.synthesis.assets import BANK_HELD_OUT_EVERY
from unpatch.synthesis.styles import STYLES

COUNT = 30
SIDE = 64

bank, out = map(Path, sys.argv[1:])
patches = [
    (style, patch)
    for name, style in STYLES.items()
    for path in sorted(bank.glob(f"{name}-*.npy"))
    for patch in np.load(path)
]
# One that starts from a photo still shows it, and the photos are not ours to ship.
held_out = [patch for style, patch in patches[::BANK_HELD_OUT_EVERY] if not style.from_photo]
chosen = np.linspace(0, len(held_out) - 1, COUNT).round().astype(int)
write_png(out, np.hstack([resize(held_out[index], SIDE, SIDE) for index in chosen]))
