"""Displays the progress of a running experiment, and cancels it on a signal."""

import asyncio
import signal

from rich import progress
from rich.console import Console

from abreast.cli.columns import create_plain_text
from abreast.cli.run import report
from abreast.client import Client
from abreast.experiments.models import Experiment


async def monitor_progress(
    client: Client, state: Experiment, console: Console
) -> tuple[Experiment, bool]:
    """Display progress until the experiment ends, or cancel it on SIGINT or SIGTERM.

    Return its final state and whether a signal stopped it. A second signal exits immediately.
    """
    loop, interrupted, last_notice = asyncio.get_running_loop(), asyncio.Event(), None
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(signal_number, interrupted.set)
    states = client.experiments.watch(state)
    progress_columns = progress.BarColumn(), progress.MofNCompleteColumn(), "{task.description}"
    with progress.Progress(
        *progress_columns,
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=not console.is_terminal,
    ) as progress_bar:
        counts = state.progress
        task = progress_bar.add_task("cells", total=counts.cells, completed=counts.done)
        decile = 10 * counts.done // counts.cells
        async for state in states:
            counts, description = state.progress, report.format_progress(state)
            progress_bar.update(task, completed=counts.done, description=description)
            if decile < (decile := 10 * counts.done // counts.cells) and progress_bar.disable:
                console.print(f"{counts.done:,}/{counts.cells:,} {description}")
            if state.status == "running" and state.notice and state.notice != last_notice:
                console.print(create_plain_text(last_notice := state.notice))
            if interrupted.is_set():
                break
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        loop.remove_signal_handler(signal_number)
    if state.status == "running":
        console.print("Stopping the models.")
        state = await client.experiments.cancel(state)
    return state, interrupted.is_set() and state.status != "finished"
