import psutil


def has_exited(process):
    """Return whether the `psutil.Process` has exited. In a container, no init may reap it."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
