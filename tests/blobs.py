"""Gaussian blobs, whose maps, projections and spectra all have closed forms."""

import numpy as np
from scipy.spatial.transform import Rotation

CENTRES_PX = np.array([[5.0, 2, -3], [-4, 5, 1], [0, -6, 4], [-3, -2, -5], [1, 1, 1]])
WIDTH_PX = 1.6


def rotations(count, seed=0):
    return Rotation.random(count, seed).as_matrix().astype(np.float32)


def density(box, centres=CENTRES_PX):
    """A map or an image, by the dimension of the centres. Each blob sums to one."""
    ndim = centres.shape[1]
    place = np.moveaxis(np.indices((box,) * ndim)[::-1] - box // 2, 0, -1)
    squares = np.sum((place[..., None, :] - centres) ** 2, axis=-1)
    total = np.exp(-squares / (2 * WIDTH_PX**2)).sum(axis=-1)
    return np.float32(total / (2 * np.pi * WIDTH_PX**2) ** (ndim / 2))


def projection(box, rotation, origin_px=(0, 0), centres=CENTRES_PX):
    return density(box, (centres @ np.asarray(rotation).T)[:, :2] - origin_px)


def symmetric_centres(group, centres=CENTRES_PX[:2] * 1.3):
    return np.concatenate([centres @ member.T for member in group])


def relative_error(actual, expected):
    return np.linalg.norm(np.asarray(actual) - expected) / np.linalg.norm(expected)
