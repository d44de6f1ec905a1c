"""Cleans pictures in DataLoader workers: python dataloader.py FOLDER_OF_CLASS_FOLDERS"""

import sys

from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from unpatch.integrations.torch import Clean

if __name__ == "__main__":
    transform = v2.Compose([Clean(), v2.Resize((224, 224)), v2.PILToTensor()])
    for pictures, labels in DataLoader(ImageFolder(sys.argv[1], transform), batch_size=16, num_workers=2):
        print(tuple(pictures.shape), labels.tolist())
