import asyncio
from types import SimpleNamespace

from abreast.experiments.cell_queue import CellQueue


def test_hung_column_leaves_a_worker_for_the_other_column_while_a_page_loads():
    finished_rows = []

    async def iter_pages():
        for start in (0, 10):
            yield [
                SimpleNamespace(row=SimpleNamespace(rank=index), column_index=column)
                for index in range(start, start + 10)
                for column in (0, 1)
            ]
            for _ in range(100):  # The workers exhaust the first page of column 1 meanwhile.
                await asyncio.sleep(0)

    async def process_cell(cell):
        if cell.column_index == 0:
            await asyncio.Event().wait()
        finished_rows.append(cell.row.rank)

    async def run_queue():
        task = asyncio.create_task(CellQueue(2, 6).process_cells(iter_pages(), process_cell, 4))
        for _ in range(1000):
            await asyncio.sleep(0)
        task.cancel()

    asyncio.run(run_queue())
    assert finished_rows == list(range(20))
