"""unpatch as an ART preprocessor and evasion detector: python art_defences.py FOLDER"""

import sys

import numpy as np
import timm
import torch
from art.estimators.classification import PyTorchClassifier

from unpatch.integrations.art import PatchDetector, PatchRemover
from unpatch.media import list_pictures, read_picture
from unpatch.threats import paper_crop

x = np.float32([paper_crop(read_picture(path)) for path in list_pictures(sys.argv[1])]).transpose(0, 3, 1, 2) / 255
model = timm.create_model("resnet18.tv_in1k", pretrained=True)
classifier = PyTorchClassifier(
    model,
    torch.nn.CrossEntropyLoss(),
    input_shape=(3, 224, 224),
    nb_classes=1000,
    preprocessing_defences=PatchRemover(),
    preprocessing=(model.pretrained_cfg["mean"], model.pretrained_cfg["std"]),
)
print("classes", classifier.predict(x).argmax(1).tolist())
print("patched", PatchDetector().detect(x)[1].tolist())
