import time

_MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS = 0.02, 0.1


def wait_until(condition, timeout=30):
    """Poll `condition` and return its first truthy result. Fail after `timeout` seconds.

    A slow `condition` is polled less often, so that it leaves the CPU to the work that it awaits.
    """
    deadline = time.monotonic() + timeout
    while True:
        start_time = time.monotonic()
        if result := condition():
            return result
        end_time = time.monotonic()
        assert end_time < deadline, f"The condition was not met within {timeout} s"
        interval = max(_MIN_INTERVAL_SECONDS, 3 * (end_time - start_time))
        time.sleep(min(interval, _MAX_INTERVAL_SECONDS))
