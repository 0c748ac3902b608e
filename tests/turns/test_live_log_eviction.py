"""`LiveLog` retains a bounded number of finished answers, regardless of their completion rate."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

from abreast.live.log import LiveLog


def test_oldest_finished_answers_are_evicted_and_stale_cursor_gets_changed_event():
    async def publish_answers_and_resume():
        live_log, session_id, message_ids = LiveLog(), uuid4(), [uuid4() for _ in range(5000)]
        for index, message_id in enumerate(message_ids):
            live_log.publish_event(session_id, message_id, "start", b"{}")
            if index == 0:
                with live_log.subscribe_to_answers(session_id, message_ids) as subscriber:
                    [start_event] = await subscriber.receive_events()
            live_log.publish_event(session_id, message_id, "done", b"{}")
        cursor = live_log.create_cursor(
            [session_id], f"{start_event.origin}-{start_event.sequence_number}"
        )
        with live_log.subscribe_to_sessions([session_id], cursor, resumed=True) as subscriber:
            resumed_events = await subscriber.receive_events()
        return (
            [answer_id for answer_id in message_ids if live_log.has_answer(session_id, answer_id)],
            message_ids,
            resumed_events,
        )

    with ThreadPoolExecutor(1) as executor:  # Playwright may own this thread's event loop.
        retained_ids, message_ids, resumed_events = executor.submit(
            asyncio.run, publish_answers_and_resume()
        ).result()
    assert retained_ids == message_ids[-2000:]
    assert resumed_events[-1].name == "changed"
