import asyncio

import pytest

from abreast.core.batching import Batcher
from abreast.core.errors import UnavailableError


@pytest.mark.parametrize(("error", "log_count"), [(UnavailableError(), 0), (KeyError(), 1)])
def test_batch_of_a_cancelled_caller_runs_and_logs_only_unexpected_errors(caplog, error, log_count):
    batches = []

    async def process_batch(items):
        batches.append(items)
        await asyncio.sleep(0)
        if items == ["cancelled"]:
            raise error
        return items

    async def submit_items():
        batcher = Batcher(process_batch)
        task = asyncio.create_task(batcher.submit_items("cancelled"))
        await asyncio.sleep(0)
        task.cancel()
        return await asyncio.gather(batcher.submit_items(1), batcher.submit_items(2))

    assert asyncio.run(submit_items()) == [[1, 2], [1, 2]]
    assert (batches, len(caplog.records)) == ([["cancelled"], [1, 2]], log_count)
