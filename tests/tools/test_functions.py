import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from uuid import uuid4

import pytest

from abreast.core import limits
from abreast.tools import ToolError
from abreast.tools.functions import create_function_tool
from abreast.tools.plugin import calling_user
from abreast.tools.toolset import BoundTool


def run_function_tool(function, call_count=1):
    async def run_calls():
        tool = BoundTool("test", create_function_tool(function), timeout=60)
        return await asyncio.gather(*(tool.run_tool({}, uuid4()) for _ in range(call_count)))

    with ThreadPoolExecutor(1) as executor:  # Playwright may own this thread's event loop.
        return executor.submit(asyncio.run, run_calls()).result()


@pytest.mark.parametrize(
    ("error", "expected_unknown"),
    [(ToolError("Sold out"), False), (ConnectionResetError(), True), (SystemExit(2), True)],
)
def test_exception_other_than_tool_error_marks_outcome_unknown(error, expected_unknown):
    def raise_error():
        raise error

    [outcome] = run_function_tool(raise_error)
    assert (outcome.state, outcome.outcome_unknown) == ("error", expected_unknown)


def test_arguments_are_validated_and_converted_by_the_function_schema():
    """This pins `Tool.function_schema.validator`, whose class is in a private module."""

    def add_days(start: date, count: int = 1):
        return start + timedelta(count)

    tool = create_function_tool(add_days)
    assert asyncio.run(tool.run({"start": "2027-01-31"})) == date(2027, 2, 1)
    assert tool.parameters["required"] == ["start"]
    with pytest.raises(ToolError, match=r"Wrong arguments\. count"):
        asyncio.run(tool.run({"start": "2027-01-31", "count": "many"}))


def test_sync_functions_of_one_step_run_concurrently_with_their_own_calling_user():
    barrier = threading.Barrier(limits.TOOL_CALLS_PER_STEP, timeout=30)

    def get_user_after_barrier():
        barrier.wait()
        return str(calling_user.get())

    assert (
        len(
            {
                outcome.result
                for outcome in run_function_tool(get_user_after_barrier, barrier.parties)
            }
        )
        == barrier.parties
    )
