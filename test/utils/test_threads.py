import threading

import pytest

from hierpose_ros.utils.threads import prefetch_map


def test_items_are_processed_in_order_in_a_worker_thread():
    batches = [[0], [], [1, 2], *([number] for number in range(3, 20))]
    calls = []

    def negate_number(number):
        calls.append((number, threading.get_ident()))
        return -number

    assert list(prefetch_map(negate_number, batches)) == [(batch, [-number for number in batch]) for batch in batches]
    assert [number for number, _ in calls] == list(range(20))
    assert threading.get_ident() not in {thread_id for _, thread_id in calls}


@pytest.mark.parametrize("failing_step", ["reading", "processing"])
def test_an_exception_is_raised_after_all_earlier_results(failing_step):
    def fail_at_six(number, step):
        if number == 6 and step == failing_step:
            raise ValueError(step)
        return number

    batches = ([fail_at_six(number, "reading")] for number in range(20))
    received = []
    with pytest.raises(ValueError, match=failing_step):
        for _, results in prefetch_map(lambda number: fail_at_six(number, "processing"), batches):
            received += results
    assert received == list(range(6))


def test_closing_the_iterator_stops_the_worker_thread():
    initial_threads = set(threading.enumerate())
    results = prefetch_map(str, ([number] for number in range(100)))
    assert next(results) == ([0], ["0"])
    results.close()
    assert set(threading.enumerate()) <= initial_threads
