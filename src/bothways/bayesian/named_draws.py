"""A result's `draws`."""

from __future__ import annotations

import re

import numpy as np

from bothways.arrays import Floats


class NamedDraws(dict[str, Floats]):
    """The draws of each term, by chain and draw. A vector's name gives all its terms, along further axes.

    Examples
    --------
    >>> draws = NamedDraws({"a[0]": np.zeros((4, 9)), "a[1]": np.ones((4, 9))})
    >>> draws["a"].shape, list(draws)
    ((4, 9, 2), ['a[0]', 'a[1]'])
    """

    def _elements(self, name: object) -> dict[tuple[int, ...], Floats]:
        pattern = re.compile(re.escape(str(name)) + r"\[(\d+(,\d+)*)\]")
        matches = ((pattern.fullmatch(term), draws) for term, draws in self.items())
        return {tuple(map(int, match[1].split(","))): draws for match, draws in matches if match}

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or bool(self._elements(name))

    def __missing__(self, name: str) -> Floats:
        if not (elements := self._elements(name)):
            raise KeyError(name)
        draws, indices = np.stack(list(elements.values()), axis=-1), np.transpose(list(elements))
        if len(indices) != 2 or not indices[:, 0].any():
            return draws.reshape(*draws.shape[:2], *(indices[:, -1] + 1))
        # The terms of a correlation matrix are those above its diagonal.
        matrices = np.tile(np.eye(indices.max() + 1), (*draws.shape[:2], 1, 1))
        matrices[..., *indices] = matrices[..., *indices[::-1]] = draws
        return matrices
