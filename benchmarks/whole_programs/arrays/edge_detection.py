"""Turns a colour image grey, blurs it, and measures its edges with Sobel's filters."""

import numpy as np

SIZE, TEST_SIZE = 900, 20


def inputs(rng, n):
    return (rng.integers(256, size=(n, n, 3), dtype=np.uint8),)


def correlate(image, kernel):
    rows, columns = image.shape[0] - kernel.shape[0] + 1, image.shape[1] - kernel.shape[1] + 1
    out = np.zeros((rows, columns))
    for i in range(kernel.shape[0]):
        for j in range(kernel.shape[1]):
            out += kernel[i, j] * image[i : i + rows, j : j + columns]
    return out


def main(image):
    grey = 0.299 * image[..., 0] + 0.587 * image[..., 1] + 0.114 * image[..., 2]
    blurred = correlate(grey, np.outer([1, 2, 1], [1, 2, 1]) / 16)
    sobel = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    magnitude = np.hypot(correlate(blurred, sobel), correlate(blurred, sobel.T))
    edges = magnitude > magnitude.mean() + magnitude.std()
    return (255 * edges).astype(np.uint8), magnitude.max()
