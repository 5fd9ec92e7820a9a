from support import functions
from support.batch import slow_elsewhere
from support.waiting import eventually


def test_a_value_an_exception_and_a_cancel(user, scheduler):
    functions.assert_value_exception_and_cancel(user, target=scheduler.login_node)


@slow_elsewhere
def test_two_ranks_all_reduce(user, scheduler):
    functions.assert_two_ranks_all_reduce(user, target=scheduler.login_node)


@slow_elsewhere
def test_a_call_that_waits_in_the_queue_is_cancelled_alone(user, scheduler):
    with functions.executor(user, target=scheduler.login_node, **{scheduler.login_node: scheduler.held}) as pool:
        first, second = pool.submit(abs, 1), pool.submit(abs, 2)
        job = first.job
        first.cancel()
        eventually(lambda: job.refresh().counts["cancelled"])
        assert job.counts["pending"] == 1
        second.cancel()
    assert job.refresh().state == "cancelled"
