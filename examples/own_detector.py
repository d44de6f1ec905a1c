"""A detector of your own in the benchmark. From this folder:

unpatch benchmark PHOTOS --method own_detector:Roughness --method vit+sgd --out comparison
"""

import cv2
import numpy as np


class Roughness:
    """Flags a picture whose roughest 32 px window is rougher than the halfway mark between the two classes."""

    def fit(self, pictures, labels, masks):
        roughness = np.array([roughest(picture) for picture in pictures])
        self.threshold = (np.median(roughness[labels]) + np.median(roughness[~labels])) / 2

    def score(self, pictures):
        return np.array([roughest(picture) for picture in pictures]) - self.threshold  # above 0: patched


def roughest(picture):
    return cv2.blur(np.abs(cv2.Laplacian(picture, cv2.CV_32F)).mean(axis=2), (32, 32)).max()
