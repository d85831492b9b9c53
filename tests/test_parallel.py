import threading

import pytest

from expseek.parallel import parallel_map


def test_an_error_does_not_wait_for_a_slower_item_before_it():
    released, finished = threading.Event(), []

    def work(item):
        if item == "failing":
            raise ValueError(item)
        released.wait(10)
        finished.append(item)

    with pytest.raises(ValueError, match="failing"):
        parallel_map(work, ["slow", "failing"], 2)
    assert finished == []
    released.set()
