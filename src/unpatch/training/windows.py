"""What the verifier learns from: the windows that the localiser really proposes, as the encoder's features."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unpatch.detector.detector_file import Pyramid
from unpatch.detector.localising import evidence_maps
from unpatch.detector.outlining import outlined
from unpatch.detector.session import Network, Stages
from unpatch.detector.windows import extent_of, window, window_box
from unpatch.media import resize_short_side
from unpatch.parallel import ordered_map
from unpatch.progress import Progress, counted
from unpatch.storage.writing import write_array
from unpatch.synthesis.assets import Assets
from unpatch.synthesis.sampling import pick
from unpatch.synthesis.scenes import make_scene
from unpatch.synthesis.variations import recolour
from unpatch.threats import NOISES, Pasted, add_noise, rng_for
from unpatch.training.encoder import Encoder
from unpatch.training.recipe import Recipe

SHARD = 250  # windows to a file


@dataclass(frozen=True)
class WindowMaker:
    assets: Assets
    recipe: Recipe
    pyramid: Pyramid
    localiser: Network
    outliner: Stages
    encoder: Encoder

    def collect(self, count: int, folder: Path, progress: Progress) -> np.ndarray:
        """Records of `features`, `extent`, `evidence` and `patched`. Those already in `folder` are reused."""

        def shard(index: int) -> np.ndarray:
            path = folder / f"{index:04}.npy"
            if not path.exists():
                rng = rng_for(self.recipe.seed, "windows", folder.name, index)
                write_array(path, self._records(min(SHARD, count), rng))
            return np.load(path)

        total = -(-count // SHARD)
        shards = ordered_map(shard, range(total))
        return np.concatenate(list(counted(shards, progress, f"Encoding {folder.name}", total)))

    def _records(self, count: int, rng: np.random.Generator) -> np.ndarray:
        rows = [row for number in range(count) for row in self._top_window(number % 2 == 0, rng)]
        columns = [("features", np.float16, len(rows[0][0])), ("extent", "f4"), ("evidence", "f4"), ("patched", bool)]
        return np.array(rows, columns)

    def _top_window(self, patched: bool, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, float, float, bool]]:
        """The most suspect place's record, unless it holds a sliver of a patch."""
        how = self.recipe.verifier
        scenes = self._scenes(patched, rng)
        each_scenes = evidence_maps([scene.picture for scene in scenes], self.pyramid, self.localiser)
        scene, maps = max(zip(scenes, each_scenes, strict=True), key=lambda pair: pair[1].peak)
        proposal = maps.strongest()
        box = window_box(outlined(scene.picture, proposal.region(score=1), self.outliner).box, how.context)
        cover = window(scene.mask.astype(np.uint8), box, 32)[8:24, 8:24].mean()
        if cover == 0 or cover > how.least_cover:
            features = self.encoder.features(window(scene.picture, box, how.side))
            yield features, extent_of(box).item(), proposal.evidence, cover > 0

    def _scenes(self, patched: bool, rng: np.random.Generator) -> list[Pasted]:
        how = self.recipe.verifier
        if patched or rng.random() > how.whole_pictures:
            side = pick(how.scene_sides, rng)
            tries = 1 if patched else pick(how.harmless_tries, rng)
            return [make_scene(self.assets, self.recipe.scenes, side, patched, rng) for _ in range(tries)]
        pictures = pick((self.assets.photos, self.assets.harmless or self.assets.photos), rng)
        picture = resize_short_side(pick(pictures, rng)[:, :: pick((1, -1), rng)], rng.uniform(*how.whole_sides))
        if rng.random() < self.recipe.scenes.backgrounds.recoloured:
            picture = recolour(picture, self.recipe.scenes.colours, rng)
        if rng.random() < how.noisy_wholes:
            picture = add_noise(picture, pick(NOISES, rng), int(rng.integers(1, 6)), rng)
        return [Pasted(np.ascontiguousarray(picture), np.zeros(picture.shape[:2], bool))]
