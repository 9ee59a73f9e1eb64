import statistics
import timeit


def median_seconds(work, repeats):
    work()
    return statistics.median(timeit.repeat(work, number=1, repeat=repeats))


def in_turn(*works, rounds=7):
    """The median seconds of each. They take turns, so that a busy moment is shared."""
    for work in works:
        work()
    times = [[timeit.timeit(work, number=1) for work in works] for _ in range(rounds)]
    return [statistics.median(own) for own in zip(*times, strict=True)]


def ratio_row(name, ours, peer, target=None):
    return {"name": name, "ours": ours, "peer": peer, "ratio": peer / ours, "target": target}
