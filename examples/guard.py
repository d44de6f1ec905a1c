"""Guards a model that takes normalised batches: python guard.py FOLDER_OF_CLASS_FOLDERS"""

import sys

import timm
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from unpatch.integrations.torch import Guard

model = timm.create_model("resnet18.tv_in1k", pretrained=True).eval()
config = timm.data.resolve_model_data_config(model)
guarded = Guard(model, mean=config["mean"], std=config["std"])

for pictures, _ in DataLoader(ImageFolder(sys.argv[1], timm.data.create_transform(**config)), batch_size=16):
    print("classes", guarded(pictures).argmax(1).tolist())
    print("patched", [finding.patched for finding in guarded.findings])
