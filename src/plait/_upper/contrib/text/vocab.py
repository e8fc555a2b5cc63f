"""Numbers tokens."""

from collections.abc import Mapping, Sequence
from typing import Any

from plait.engine._errors import ArgumentError

__all__ = ["Vocabulary"]


class Vocabulary:
    """Index 0 is `unknown_token`. Then come `reserved_tokens`, and then those of `counter`.

    These are the `most_freq_count` most frequent that occur at least `min_freq` times. Equally
    frequent ones are sorted.
    """

    def __init__(
        self,
        counter: Mapping[Any, int] | None = None,
        most_freq_count: int | None = None,
        min_freq: int = 1,
        unknown_token: Any = "<unk>",
        reserved_tokens: Sequence[Any] | None = None,
    ) -> None:
        special, counts = [unknown_token, *(reserved_tokens or ())], counter or {}
        if len(set(special)) != len(special):
            raise ArgumentError(f"the unknown and reserved tokens must all differ: {special}")
        common = (token for token in counts if counts[token] >= min_freq and token not in special)
        ranked = sorted(common, key=lambda token: (-counts[token], token))
        self.unknown_token = unknown_token
        self.reserved_tokens = None if reserved_tokens is None else special[1:]
        self.idx_to_token = special + ranked[:most_freq_count]
        self.token_to_idx = {token: index for index, token in enumerate(self.idx_to_token)}

    def __len__(self) -> int:
        return len(self.idx_to_token)

    def to_indices(self, tokens: Any) -> Any:
        """The index of a token, or a list of them for a list."""
        if isinstance(tokens, list):
            return [self.token_to_idx.get(token, 0) for token in tokens]
        return self.token_to_idx.get(tokens, 0)

    def to_tokens(self, indices: Any) -> Any:
        """The token of an index, or a list of them for a list."""
        if isinstance(indices, list):
            return [self.to_tokens(index) for index in indices]
        if not 0 <= indices < len(self):
            raise ArgumentError(f"{indices} is not the index of one of the {len(self)} tokens")
        return self.idx_to_token[indices]
