"""Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research): photographs of clothes."""

import gzip

import numpy as np
from numpy.random import Generator

from bench.data.corpus import packaged
from bench.data.model import Dataset, LabelSets
from bench.data.synthetic import HELD_OUT, hold_out, zipf_labels

CLASSES = 10


def fashion(rng: Generator, rows: int) -> Dataset:
    """The pixels at half the resolution. The labels are the class, and two drawn at random."""
    directory = packaged("dataset-fashion-mnist", "/usr/share/datasets/fashion-mnist")

    def read(name: str, header: int) -> np.ndarray:
        content = gzip.decompress((directory / f"train-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    images = read("images-idx3", 16).reshape(-1, 14, 2, 14, 2)[: rows + HELD_OUT]
    vectors = images.mean(axis=(2, 4), dtype=np.float32).reshape(len(images), -1)
    classes, drawn = read("labels-idx1", 8), zipf_labels(rng, len(images), 30)
    labels = LabelSets.of(
        [int(classes[row]), *(CLASSES + drawn[row][:2]).tolist()] for row in range(len(images))
    )
    return hold_out(rng, vectors, labels)
