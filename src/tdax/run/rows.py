"""The rows that a block's calls give, gathered on the host."""

import numpy as np

type Columns = dict[str, np.ndarray]


class Rows:
    """Columns of shape `[runs, rows, ...]`. A run has a row where its `marker` is not NaN."""

    def __init__(self, marker: str) -> None:
        self.marker, self._pieces = marker, list[Columns]()

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def add(self, piece: Columns) -> None:
        self._pieces.append(self._without_gaps(piece))

    def whole(self) -> Columns:
        """All rows so far, each run's from the left."""
        if len(self._pieces) > 1:
            joined = {n: np.concatenate([p[n] for p in self._pieces], 1) for n in self._pieces[0]}
            self._pieces = [self._without_gaps(joined)]
        return self._pieces[0] if self._pieces else {}

    def _without_gaps(self, piece: Columns) -> Columns:
        blank = np.isnan(piece[self.marker])
        if not (blank[:, :-1] & ~blank[:, 1:]).any():
            return piece
        order = np.argsort(blank, 1, kind="stable")[:, : (~blank).sum(1).max()]
        return {name: x[np.arange(len(order))[:, None], order] for name, x in piece.items()}


def stacked(rows: list[np.ndarray | None]) -> np.ndarray:
    """Some runs' columns as one array, with NaN past each one's end and for None."""
    known = [row for row in rows if row is not None]
    whole = np.full((len(rows), *max(row.shape for row in known)), np.nan, known[0].dtype)
    for run, row in enumerate(rows):
        if row is not None:
            whole[run][tuple(slice(n) for n in row.shape)] = row
    return whole
