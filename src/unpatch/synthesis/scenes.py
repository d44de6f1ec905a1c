"""Training pictures: a background, with patches and harmless things that get the same pasting, printing and noise.

Whatever happens to a patch also happens to harmless stickers, so neither seam nor noise gives a patch away.
"""

import cv2
import numpy as np

from unpatch.media import Picture, resize
from unpatch.synthesis import physical
from unpatch.synthesis.assets import Assets
from unpatch.synthesis.lookalikes import pixel_art
from unpatch.synthesis.recipe import SceneRecipe
from unpatch.synthesis.sampling import log_uniform, pick, random_crop, square_around, weighted
from unpatch.synthesis.variations import cut_out, legible, recolour, tiled, unoptimised_patch, vary_patch
from unpatch.threats import NOISES, Pasted, Placement, add_noise, paste, print_patch
from unpatch.threats.printing import jpeg

_ON_PEOPLE = {"worn", "held", "garment"}


def make_scene(assets: Assets, recipe: SceneRecipe, side: int, patched: bool, rng: np.random.Generator) -> Pasted:
    """A square picture, and the mask of its patches."""
    zoom = rng.uniform(*recipe.shrinking) if rng.random() < recipe.shrunk else 1
    scene = _Scene(assets, recipe, round(side * zoom), zoom, rng)
    if rng.random() < recipe.printed:
        scene.stage_print(patched)
    else:
        scene.stage_pasting(patched)
    picture = scene.picture
    if rng.random() < recipe.grey:
        picture = cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return Pasted(resize(picture, side, side), resize(scene.mask.astype(np.uint8) * 255, side, side) > 127)


class _Scene:
    """A picture in the making, `zoom` times as large as it will be shown."""

    picture: Picture

    def __init__(self, assets: Assets, recipe: SceneRecipe, side: int, zoom: float, rng: np.random.Generator) -> None:
        self.assets = assets
        self.recipe = recipe
        self.side = side
        self.zoom = zoom
        self.rng = rng
        self.mask = np.zeros((side, side), bool)

    def stage_pasting(self, patched: bool) -> None:
        how = self.recipe.digital
        stickers = self.recipe.stickers
        self.picture = self._background()
        when = weighted(how.noise, self.rng)
        severity = weighted(dict(enumerate(how.severities, 1)), self.rng)
        if when == "before":
            self._add_noise(severity)
        least_side = stickers.sides[0] + (stickers.side_per_severity * (severity - 1) if when == "after" else 0)
        if self._chance(stickers.beside_a_patch if patched else stickers.harmless_pasted):
            self._paste(False, least_side)
        if patched:
            self._paste(True, least_side)
        if patched and self._chance(stickers.second_patch):
            self._paste(True, least_side)
        if self._chance(how.blurred):
            self.picture = cv2.GaussianBlur(self.picture, (0, 0), self.rng.uniform(*how.blur))
        if self._chance(how.drawn_boxes):
            physical.draw_boxes(self.picture, self.rng)
        if when == "after":
            self._add_noise(severity)
        if self._chance(how.jpeg):
            self.picture = jpeg(self.picture, round(self.rng.uniform(*how.jpeg_quality)))

    def stage_print(self, patched: bool) -> None:
        how = self.recipe.prints
        camera = self.recipe.camera
        place = weighted(how.places, self.rng)
        has_print = patched or self._chance(self.recipe.stickers.harmless_printed)
        if place in _ON_PEOPLE and self.assets.people:
            extent, centre, garment = self._frame_a_person(place)
        else:
            place = "anywhere" if place == "garment" else place
            self.picture = self._background()
            extent = self._sticker_side(self.recipe.stickers.printed_least_side)
            centre = self._anywhere(extent)
        if has_print and place == "garment":
            self._dress(patched, extent, garment)
        elif has_print:
            self._hang_print(patched, place, extent, centre)
        self.picture = physical.through_a_camera(self.picture, extent, camera, self.rng)
        if self._chance(camera.drawn_boxes):
            physical.draw_boxes(self.picture, self.rng)
        if self._chance(camera.noisy):
            self._add_noise(1)

    def _background(self) -> Picture:
        how = self.recipe.backgrounds
        assets = self.assets
        rng = self.rng
        kind = weighted(how.kinds, rng)
        if kind == "pixel_art":
            return pixel_art(assets.harmless or assets.photos, assets.lookalikes, self.side, rng)
        if kind == "hard_negative" and assets.hard_negatives:
            negative = pick(assets.hard_negatives, rng)
            extent = self.side / (self.zoom * negative.zoom * log_uniform(rng, *how.hard_negative_zoom))
            x = negative.x + rng.uniform(-how.hard_negative_shift, how.hard_negative_shift) * extent
            y = negative.y + rng.uniform(-how.hard_negative_shift, how.hard_negative_shift) * extent
            source = assets.clean_picture(negative.picture)
            picture = resize(source[square_around(source, x, y, extent)], self.side, self.side)
        else:
            pictures = assets.harmless if kind != "photo" and assets.harmless else assets.photos
            picture = random_crop(pictures, self.side, rng, (how.zoom[0] * self.zoom, how.zoom[1] * self.zoom))
        turns = int(rng.integers(1, 4)) if self._chance(how.turned) else 0
        picture = np.rot90(picture[:, :: pick((1, -1), rng)], turns).copy()
        if self._chance(how.sharpened):
            amount = rng.uniform(*how.sharpening)
            picture = cv2.addWeighted(picture, 1 + amount, cv2.GaussianBlur(picture, (0, 0), 1), -amount, 0)
        return recolour(picture, self.recipe.colours, rng) if self._chance(how.recoloured) else picture

    def _frame_a_person(self, place: str) -> tuple[float, tuple[float, float], np.ndarray]:
        """Crops the picture around someone. Gives the side and centre of their print, and their garment's mask."""
        how = self.recipe.prints
        rng = self.rng
        person = pick(self.assets.people, rng)
        x, y, chest = person.chest
        print_side = chest * (1 if place == "garment" else rng.uniform(*how.share_of_chest))
        scale = min(self._sticker_side(how.least_side_on_people) / print_side, how.most_zoom * self.zoom)
        across, down = rng.uniform(-how.off_centre, how.off_centre, 2) * self.side / scale
        rows, columns = square_around(person.picture, x + across, y + down, self.side / scale)
        scale = self.side / (rows.stop - rows.start)
        self.picture = resize(person.picture[rows, columns], self.side, self.side).copy()
        if self._chance(self.recipe.backgrounds.recoloured):
            self.picture = recolour(self.picture, self.recipe.colours, rng)
        corner = (columns.start, rows.start)
        outline = ((person.garment - corner) * scale).round().astype(np.int32)
        garment = cv2.fillPoly(np.zeros(self.mask.shape, np.uint8), [outline], 255)
        x = x - columns.start + rng.normal(0, chest * how.off_chest)
        y = y - rows.start + rng.normal(0, chest * how.off_chest)
        return print_side * scale, (x * scale, y * scale), garment

    def _dress(self, is_patch: bool, chest: float, garment: np.ndarray) -> None:
        how = self.recipe.prints
        rng = self.rng
        tile_side = max(self.recipe.stickers.sides[0], chest * log_uniform(rng, *how.tile_share_of_chest))
        cloth = print_patch(tiled(self._motif(is_patch, tile_side, printed=True), tile_side, self.side, rng), rng)
        cloth = physical.creased(resize(cloth, self.side, self.side), how, rng)
        cloth = physical.lit_like(cloth, self.picture, how, rng)
        self.picture = physical.dressed(self.picture, garment, cloth, how, rng)
        if is_patch:
            self.mask |= garment > 0

    def _hang_print(self, is_patch: bool, place: str, extent: float, centre: tuple[float, float]) -> None:
        how = self.recipe.prints
        rng = self.rng
        sticker = cut_out(self._motif(is_patch, extent, printed=True), self.recipe.stickers, rng)
        if place == "screen":
            sticker = physical.on_a_screen(sticker, how, rng)
        else:
            sticker = physical.lit_like(print_patch(sticker, rng), self.picture, how, rng)
        if place == "worn" or self._chance(how.creased):
            sticker = physical.creased(sticker, how, rng)
        width, height = _size(sticker, extent)
        angle = self._angle() / (2 if place in _ON_PEOPLE else 1)
        placement = Placement.at(centre, (width * rng.uniform(*how.foreshortening), height), angle)
        placement = placement.tilted(how.tilt, rng)
        if place == "screen":
            physical.draw_bezel(self.picture, placement, rng)
        self._stick(sticker, placement, is_patch)
        if place == "held" and self._chance(how.fingers):
            physical.draw_fingers(self.picture, placement, rng)

    def _paste(self, is_patch: bool, least_side: float) -> None:
        how = self.recipe.digital
        rng = self.rng
        if self._chance(how.tiled):
            extent = self.side * rng.uniform(*how.tiled_extent)
            tile_side = self.zoom * log_uniform(rng, *how.tile_side)
            motif = tiled(self._motif(is_patch, tile_side), tile_side, round(extent), rng)
        else:
            extent = self._sticker_side(least_side)
            motif = self._motif(is_patch, extent)
        sticker = cut_out(motif, self.recipe.stickers, rng)
        width, height = _size(sticker, extent)
        smooth = not 0.7 < width / sticker.shape[1] < 1.5 or self._chance(0.5)
        self._stick(sticker, Placement.at(self._anywhere(extent), (width, height), self._angle(), smooth), is_patch)

    def _stick(self, sticker: np.ndarray, placement: Placement, is_patch: bool) -> None:
        pasted = paste(self.picture, sticker, placement)
        self.picture = pasted.picture
        if is_patch:
            self.mask |= pasted.mask

    def _motif(self, is_patch: bool, side: float, printed: bool = False) -> np.ndarray:
        how = self.recipe.stickers
        motif = self._patch(side) if is_patch else self._harmless_motif(side)
        return legible(motif, self.rng.uniform(*(how.printed_least_contrast if printed else how.least_contrast)))

    def _patch(self, side: float) -> np.ndarray:
        assets = self.assets
        rng = self.rng
        kind = weighted(self.recipe.patches.kinds, rng)
        if kind == "unoptimised":
            return vary_patch([unoptimised_patch(assets.photos, rng)], side, self.recipe, rng)
        patches = assets.real_patches if kind == "real" and assets.real_patches else assets.bank
        return vary_patch(patches, side, self.recipe, rng)

    def _harmless_motif(self, side: float) -> np.ndarray:
        assets = self.assets
        rng = self.rng
        kind = weighted(self.recipe.stickers.harmless_kinds, rng)
        if kind == "lookalike":
            lookalike = pick(assets.lookalikes, rng)[:, :: pick((1, -1), rng), [*rng.permutation(3), 3]]
            return resize(np.ascontiguousarray(lookalike), *map(round, _size(lookalike, side)))
        pictures = assets.harmless if kind == "harmless" and assets.harmless else assets.photos
        crop = random_crop(pictures, round(side), rng, (side / 300, max(1, side / 200)))
        return recolour(crop, self.recipe.colours, rng) if self._chance(self.recipe.backgrounds.recoloured) else crop

    def _sticker_side(self, least: float) -> float:
        how = self.recipe.stickers
        if self._chance(how.larger_than_usual):
            return self.zoom * self.rng.uniform(how.usual_side, how.sides[1])
        return self.zoom * log_uniform(self.rng, least, how.usual_side)

    def _anywhere(self, extent: float) -> tuple[float, float]:
        margin = min(0.3 * extent, self.side / 3)
        x, y = self.rng.uniform(margin, self.side - margin, 2)
        return x, y

    def _angle(self) -> float:
        return self.rng.uniform(-1, 1) * pick(self.recipe.stickers.max_angles, self.rng)

    def _add_noise(self, severity: int) -> None:
        self.picture = add_noise(self.picture, pick(NOISES, self.rng), severity, self.rng)

    def _chance(self, chance: float) -> bool:
        return self.rng.random() < chance


def _size(sticker: np.ndarray, extent: float) -> tuple[float, float]:
    """The width and height, in the sticker's proportions, that have the area of a square of side `extent`."""
    stretch = (sticker.shape[1] / sticker.shape[0]) ** 0.5
    return extent * stretch, extent / stretch
