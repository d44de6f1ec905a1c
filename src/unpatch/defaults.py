"""Defaults that a Python call and its command share. They stand here so that `--help` need load no library."""

from pathlib import Path

SEED = 0
SCAN_DEVICE = "cpu"
LAB_DEVICE = "auto"
PRECISION = "float32"

MAX_PIXELS = 150_000_000
MAX_FRAMES = 2000

# The paper's sizes
PAPER_SEVERITY = 2
PAPER_PHOTOS = 2000
"""Clean photos of a source. As many again take patches."""
PAPER_TRAINING_PHOTOS = 1200
PAPER_ATTACKED_PHOTOS = 5000

# Attacks
PATCH_SIDE = 50
ATTACK_STEPS = 1600
ATTACK_BATCH = 4
SMOOTHNESS = 1.0
PRINTABILITY = 1.0
RESTARTS = 1

# Training
BANK_PATCHES = 1600
LOCALISER_STEPS = 14_000
VERIFIER_WINDOWS = 32_000
DENOISER_STEPS = 20_000

# The service
HOST = "127.0.0.1"
PORT = 8000
MAX_BODY_MB = 32
SERVED_MAX_PIXELS = 64_000_000
SERVED_MAX_FRAMES = 200
QUEUE = 16
TIMEOUT = 30

# Cameras
CAMERA_RATE = 5
SNAPSHOTS = Path("unpatch-snapshots")
SNAPSHOTS_MB = 500
