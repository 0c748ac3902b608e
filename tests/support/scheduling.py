"""Assigns tests to xdist workers so that each costly fixture is built once."""

from xdist.scheduler import LoadScopeScheduling

# The modules of each of these directories share servers or subprocesses.
_GROUPED_DIRECTORIES = ("tests/auth/", "tests/library/", "tests/nodes/", "tests/protocols/")
# Prefixes of node ids, by descending duration. A long group that started last would run alone.
_LONGEST_FIRST = (
    "tests/faults/test_drill.py",
    "tests/page/test_onboarding.py",
    "tests/library/",
    "tests/db/test_supabase.py",
    "tests/nodes/",
    "tests/providers/test_local.py",
    "tests/packaging/test_wheel.py",
    "tests/upgrade/",
    "tests/page/",
)


def get_group(node_id):
    directories = (directory for directory in _GROUPED_DIRECTORIES if node_id.startswith(directory))
    return next(directories, node_id.partition("::")[0])


def sort_longest_first(items):
    """Sort `items` by `_LONGEST_FIRST`. The sort is stable, so each module keeps its order."""

    def get_rank(item):
        ranks = (
            rank for rank, prefix in enumerate(_LONGEST_FIRST) if item.nodeid.startswith(prefix)
        )
        return next(ranks, len(_LONGEST_FIRST))

    items.sort(key=get_rank)


class GroupScheduling(LoadScopeScheduling):
    """Sends all tests of a group to one worker, and assigns the groups in collection order."""

    def __init__(self, config, log):
        config.option.loadscopereorder = False  # It would sort the groups by test count.
        super().__init__(config, log)

    def _split_scope(self, nodeid):
        return get_group(nodeid)
