"""Sentences as numbers, in batches of similar length."""

import bisect
import random
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from plait import ndarray as nd
from plait._upper.io import DataBatch, DataDesc, DataIter
from plait.engine._errors import ArgumentError
from plait.ops.core.attributes import choice


def encode_sentences(
    sentences: Iterable[Iterable[Any]],
    vocab: dict[Any, int] | None = None,
    invalid_label: int = -1,
    invalid_key: Any = "\n",
    start_label: int = 0,
    unknown_token: Any = None,
) -> tuple[list[list[int]], dict[Any, int]]:
    """The number of each token, and `vocab`. If that is None, tokens count from `start_label`.

    A token that a given `vocab` lacks gets the number of `unknown_token`, which may be new.
    """
    numbers = {invalid_key: invalid_label} if vocab is None else vocab
    unused = start_label if vocab is None else max(vocab.values(), default=start_label - 1) + 1

    def encode(token: Any) -> int:
        nonlocal unused
        if token not in numbers and vocab is not None:
            if unknown_token is None:
                raise ArgumentError(f"{token!r} is not in vocab, and there is no unknown_token")
            token = unknown_token
        if token not in numbers:
            numbers[token] = unused + (unused == invalid_label)
            unused = numbers[token] + 1
        return numbers[token]

    return [list(map(encode, sentence)) for sentence in sentences], numbers


class BucketSentenceIter(DataIter):
    """Shuffled batches of sentences, each padded to the shortest of `buckets` that holds it.

    A label is the next token. The default buckets are the lengths that fill a batch. The order
    comes from Python's `random` and NumPy's global generator.
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[int]],
        batch_size: int,
        buckets: Sequence[int] | None = None,
        invalid_label: int = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        layout: str = "NT",
    ) -> None:
        super().__init__(batch_size)
        self.invalid_label, self.data_name, self.label_name = invalid_label, data_name, label_name
        self.dtype, self.layout = dtype, choice("layout", layout, ("NT", "TN"))
        counts = Counter(map(len, sentences))
        lengths = sorted(buckets or (size for size in counts if counts[size] >= batch_size))
        padded: dict[int, list[Any]] = {length: [] for length in lengths}
        for sentence in sentences:
            if (at := bisect.bisect_left(lengths, len(sentence))) < len(lengths):
                padding = [invalid_label] * (lengths[at] - len(sentence))
                padded[lengths[at]].append([*sentence, *padding])
        self._rows = {length: np.array(rows, dtype) for length, rows in padded.items() if rows}
        if not self._rows:
            raise ArgumentError(f"no sentence fits into the buckets {lengths}")
        if dropped := len(sentences) - sum(map(len, padded.values())):
            warnings.warn(f"{dropped} sentences are longer than every bucket", stacklevel=2)
        self.buckets, self.default_bucket_key = list(self._rows), max(self._rows)
        self.provide_data, self.provide_label = self._describe(self.default_bucket_key)
        self._batches = [
            (length, start)
            for length, rows in self._rows.items()
            for start in range(0, len(rows) - batch_size + 1, batch_size)
        ]
        self.reset()

    def reset(self) -> None:
        random.shuffle(self._batches)
        for rows in self._rows.values():
            np.random.shuffle(rows)  # noqa: NPY002
        self._rest = iter(self._batches)

    def next(self) -> DataBatch:
        length, start = next(self._rest)
        tokens = self._rows[length][start : start + self.batch_size]
        following = np.pad(tokens[:, 1:], [(0, 0), (0, 1)], constant_values=self.invalid_label)
        data, label = (
            [nd.array(each if self.layout == "NT" else each.T, dtype=self.dtype)]
            for each in (tokens, following)
        )
        return DataBatch(data, label, 0, None, length, *self._describe(length))

    def _describe(self, length: int) -> list[list[DataDesc]]:
        shape = (self.batch_size, length) if self.layout == "NT" else (length, self.batch_size)
        names = self.data_name, self.label_name
        return [[DataDesc(name, shape, layout=self.layout)] for name in names]
