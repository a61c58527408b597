"""Orders the tests so that parallel workers end together.

xdist's worksteal cuts the list into one stretch for each worker, and an idle worker takes tests from the end of
another's. So each stretch begins with its share of the long tests, and ends with quick ones that are easy to move.
"""

# A test that has one of these starts Crewkeep's own processes.
PROCESS_FIXTURES = {"crewkeep", "clustered"}


def starts_processes(item):
    return bool(PROCESS_FIXTURES & set(item.fixturenames) or item.get_closest_marker("processes"))


def deal(items, workers):
    long = [item for item in items if starts_processes(item) and not item.get_closest_marker("skip")]
    # The system tests are the longest of them.
    long.sort(key=lambda item: item.path.parent.name != "system")
    dealt = set(long)
    quick = [item for item in items if item not in dealt]
    ordered = []
    for worker in range(workers):
        size = (len(items) - len(ordered)) // (workers - worker)
        hand = long[worker::workers]
        room = max(size - len(hand), 0)
        ordered += hand + quick[:room]
        quick = quick[room:]
    return ordered + quick
