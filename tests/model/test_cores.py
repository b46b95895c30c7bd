"""Work that is spread over cores gives what one core gives, and leaves no process behind."""

import os
import signal

import pytest

from optstat.model.cores import map_on_cores, usable_cores, using_at_most
from optstat.model.progress import listening


@pytest.mark.parametrize("count", [0, 1, 2, 255, 256, 257, 1000])
def test_results_come_in_order(count):
    assert map_on_cores(lambda n: n * n, range(count), 3, "") == [n * n for n in range(count)]


def test_several_processes_take_part():
    reading, writing = os.pipe()

    def meet(item):  # The first item can end only once another process has taken the second.
        os.write(writing, b".") if item else os.read(reading, 1)
        return os.getpid()

    assert len(set(map_on_cores(meet, [0, 1], 2, ""))) == 2
    os.close(reading)
    os.close(writing)


def test_the_error_is_that_of_the_first_item_that_fails():
    def work(n):
        if n >= 40:
            raise ValueError(n)

    with pytest.raises(ValueError, match=r"^40$"):
        map_on_cores(work, range(200), 3, "")


def test_what_a_killed_worker_took_is_done_again():
    parent = os.getpid()

    def work(n):
        if os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return sum(range(20_000)) and n

    assert map_on_cores(work, range(200), 3, "") == list(range(200))


def test_progress_ends_complete():
    heard = []
    with listening(lambda *step: heard.append(step)):
        map_on_cores(abs, range(5), 2, "adding")
    assert heard[-1] == ("adding", 5, 5)


def test_a_limit_holds_only_in_its_block():
    with using_at_most(1):
        assert usable_cores() == 1
    assert usable_cores() == len(os.sched_getaffinity(0))
