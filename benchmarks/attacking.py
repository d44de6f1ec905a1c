"""Timings of the attack beside ART's, and of the guard beside the other defences. All on one core."""

import time
from functools import partial
from itertools import batched, product

import numpy as np
import torch
from defences import BANANA, CNN, DEFENCES, TRANSFORMER
from timing import Figure, mean_ms

from unpatch import Scanner
from unpatch.attack.objectives import ReachClass
from unpatch.attack.printable import Recipe, make_patch
from unpatch.attack.victim import Victim
from unpatch.defences import Defence, load_defence
from unpatch.defences.mask_search import search_masks
from unpatch.defences.masks import PATCH_SIZE, Mask, MaskedModel
from unpatch.defences.patchcleanser import MASKS_A_SIDE, greyed
from unpatch.models.compute import fast_precision, to_pictures, to_tensor
from unpatch.threats import Patch
from unpatch.threats.pasting import as_rgba

ART_SECONDS = 120
ART_STEP_SIZES = (0.01, 0.03, 0.1)
OUR_STEPS = 400
_PHOTOS_A_CALL = 80
_PHOTOS_A_TURN = 5
_TIMED_PHOTOS = {"patchcleanser": 40}


class AsWeRunIt(torch.nn.Module):
    """The precision and the memory layout that our attack uses."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, pixels):
        with fast_precision(pixels.device):
            return self.model(pixels.float().contiguous(memory_format=torch.channels_last))


def arts_patch(victim, step_size, clear_gradient):
    """ART 1.20 never clears the patch's gradient, so each step also follows all those before it."""
    from art.attacks.evasion import AdversarialPatchPyTorch
    from art.estimators.classification import PyTorchClassifier

    model = AsWeRunIt(victim.model).eval()
    classifier = PyTorchClassifier(model, torch.nn.CrossEntropyLoss(), (3, 224, 224), 1000, clip_values=(0, 1))
    shape = {"scale_min": 50 / 224 - 1e-3, "scale_max": 50 / 224, "patch_shape": (3, 50, 50), "patch_type": "square"}
    peer = AdversarialPatchPyTorch(
        classifier, 22.5, learning_rate=step_size, max_iter=1, batch_size=8, verbose=False, **shape
    )
    if clear_gradient:
        peer._optimizer.register_step_post_hook(lambda optimizer, *_: optimizer.zero_grad())
    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002 (ART places patches with it.)
    rng = np.random.default_rng(0)
    labels = np.eye(1000, dtype=np.float32)[[BANANA] * _PHOTOS_A_CALL]
    start = time.perf_counter()
    while time.perf_counter() - start < ART_SECONDS:  # It keeps its patch and its Adam state between calls.
        photos = to_tensor([victim.photos[index] for index in rng.integers(len(victim.photos), size=_PHOTOS_A_CALL)])
        pixels, _ = peer.generate(photos.contiguous().numpy(), labels)
    return Patch("ART", as_rgba(to_pictures(torch.from_numpy(pixels)[None])[0]), BANANA)


def attack(data, scratch):
    """Both optimise on the same photos with frozen weights, and are judged on 200 others with the paper's placement."""
    torch.set_num_threads(1)
    victim = Victim(CNN, data / "imagenet", device="cpu")
    victim.model.requires_grad_(False)
    objective = ReachClass(victim, BANANA)
    start = time.perf_counter()
    patch = make_patch(objective, Recipe(BANANA, steps=OUR_STEPS))
    job = f"attack ResNet-18 with 50 px, {OUR_STEPS} steps"
    yield Figure(f"{job}: time", "Python", time.perf_counter() - start, "s", None, "each run of ART", ART_SECONDS)
    ours = objective.success(objective.attacked(patch)).value
    for clear_gradient, step_size in product((True, False), ART_STEP_SIZES):
        theirs = objective.success(objective.attacked(arts_patch(victim, step_size, clear_gradient))).value
        peer = f"ART at a step of {step_size}, {'with its gradient cleared' if clear_gradient else 'as it is'}"
        yield Figure(f"{job}: success", "Python", ours, "share", None, peer, theirs)


def guarding(data, scratch):
    """On 200 clean photos, or the first 40 of them for the whole of PatchCleanser."""
    torch.set_num_threads(1)
    scanner = Scanner(threads=1)
    for name in (CNN, TRANSFORMER):
        victim = Victim(name, data / "imagenet", device="cpu")
        with fast_precision(victim.device):
            yield from _guarding(victim.model, victim.held_out, scanner)


def _guarding(model, photos, scanner):
    def search(photo):
        search_masks(MaskedModel(model, to_tensor([photo])[0]), PATCH_SIZE)

    def first_round(photo):
        masked = MaskedModel(model, to_tensor([photo])[0], greyed)
        masked.scores([(mask.box,) for mask in Mask.whole(masked.pixels, PATCH_SIZE).split(MASKS_A_SIDE)])

    # Turn about, so that a machine whose speed drifts slows both alike.
    turns = [(mean_ms(search, part), mean_ms(first_round, part[:1])) for part in batched(photos, _PHOTOS_A_TURN)]
    ours, theirs = np.mean(turns, 0).tolist()
    yield Figure(f"{model.name}: the guard's masks", "Python", ours, "ms", None, "PatchCleanser's 36 masks", theirs)
    for name in DEFENCES:
        defence = Defence() if name == "none" else load_defence(name, scanner)
        elapsed = mean_ms(partial(defence.classify, model=model), photos[: _TIMED_PHOTOS.get(name)])
        yield Figure(f"{model.name}: a photo through {name}", "Python", elapsed, "ms")
