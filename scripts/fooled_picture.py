"""Draws the README's picture: ResNet-18's answers on a photo, with our patch on it, and cleaned.

python scripts/fooled_picture.py docs/fooled.jpg
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

from unpatch import Scanner, demo, threats
from unpatch.media import read_picture
from unpatch.models.compute import to_tensor
from unpatch.models.loading import load_model

folder = Path(demo.__file__).parent
model = load_model("resnet18")
photo = model.preprocessing.crop(read_picture(folder / "cat.jpg"))
patched = threats.paste(photo, folder / "patch.png", threats.Placement.in_box((20, 130, 70, 180))).picture
panels = {"A photo": photo, "With a patch": patched, "After unpatch clean": Scanner().clean(patched)}

figure = Figure((7.5, 3.1), layout="constrained")
for axes, (title, picture) in zip(figure.subplots(1, 3), panels.items(), strict=True):
    confidence, answer = model(to_tensor([picture]))[0].softmax(0).max(0)
    axes.imshow(picture)
    axes.set(
        title=title, xlabel=f"ResNet-18: {model.classes.name(int(answer))}, {confidence:.0%}", xticks=[], yticks=[]
    )
figure.savefig(sys.argv[1], dpi=110, pil_kwargs={"quality": 90})
