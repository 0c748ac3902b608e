"""Splits an experiment's rows into pages, whose size adapts to the length of their texts."""

from collections.abc import Iterator

_MIN_PAGE_CELLS = 16
_TARGET_PAGE_LENGTH = 1_000_000


class RowPager:
    """Yields ranges of row indexes. Add the length of each page's texts to `text_length`."""

    def __init__(self, row_count: int, column_count: int, max_page_cells: int = 1024) -> None:
        self.text_length = 0
        self._row_count = row_count
        self._max_size = max(1, max_page_cells // column_count)
        self._size = min(self._max_size, max(1, _MIN_PAGE_CELLS // column_count))

    def __iter__(self) -> Iterator[range]:
        start = 0
        while start < self._row_count:
            self.text_length = 0
            yield range(start, min(start + self._size, self._row_count))
            start += self._size
            fitting_size = self._size * _TARGET_PAGE_LENGTH // (self.text_length or 1)
            self._size = max(1, min(fitting_size, 2 * self._size, self._max_size))
