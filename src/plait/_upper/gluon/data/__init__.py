"""`gluon.data`: data sets, the order in which to read them, and their batches."""

from plait._upper.gluon.data import dataloader, dataset, sampler, vision
from plait._upper.gluon.data.dataloader import DataLoader
from plait._upper.gluon.data.dataset import ArrayDataset, Dataset, RecordFileDataset, SimpleDataset
from plait._upper.gluon.data.sampler import (
    BatchSampler,
    FilterSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
)

__all__ = [
    "ArrayDataset",
    "BatchSampler",
    "DataLoader",
    "Dataset",
    "FilterSampler",
    "RandomSampler",
    "RecordFileDataset",
    "Sampler",
    "SequentialSampler",
    "SimpleDataset",
    "dataloader",
    "dataset",
    "sampler",
    "vision",
]
