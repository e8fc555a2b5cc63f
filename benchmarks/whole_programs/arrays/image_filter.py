"""Removes an image's specks with a median filter, sharpens it, and stretches its contrast."""

import numpy as np

SIZE, TEST_SIZE = 600, 20


def inputs(rng, n):
    image = np.add.outer(np.sin(np.arange(n) / 9), np.cos(np.arange(n) / 13)) * 50 + 128
    return (np.where(rng.random((n, n)) < 0.05, rng.uniform(0, 255, (n, n)), image),)


def median_filter(image):
    padded, (rows, columns) = np.pad(image, 1, mode="edge"), image.shape
    windows = [padded[i : i + rows, j : j + columns] for i in range(3) for j in range(3)]
    return np.median(np.stack(windows, axis=-1), axis=-1)


def blur_rows(image, kernel):
    radius = len(kernel) // 2
    padded = np.pad(image, ((0, 0), (radius, radius)), mode="reflect")
    blurred = np.convolve(padded.ravel(), kernel, mode="same")
    return blurred.reshape(padded.shape)[:, radius:-radius]


def main(image):
    clean = median_filter(image)
    kernel = np.exp(-(np.linspace(-2, 2, 9) ** 2) / 2)
    kernel /= kernel.sum()
    sharp = clean + 1.5 * (clean - blur_rows(blur_rows(clean, kernel).T, kernel).T)
    low, high = np.percentile(sharp, [2, 98])
    return np.clip((sharp - low) / (high - low), 0, 1)
