import threading

from ansible_collections.jobyard.core.plugins.plugin_utils._transport.jump_hosts import JumpHost
from support.waiting import eventually


def test_the_first_of_each_crowd_goes_alone_and_the_rest_eight_at_a_time():
    jump, inside, may_leave = JumpHost(), [], threading.Semaphore(0)

    def log_in():
        with jump.logging_in():
            inside.append(1)
            may_leave.acquire()

    for _ in range(2):  # The master that let the first crowd in may be gone by the second.
        inside.clear()
        crowd = [threading.Thread(target=log_in, daemon=True) for _ in range(12)]
        for thread in crowd:
            thread.start()
        eventually(lambda: inside)
        crowd[-1].join(0.1)
        assert len(inside) == 1
        may_leave.release()
        eventually(lambda: len(inside) >= 9)
        crowd[-1].join(0.1)
        assert len(inside) == 9
        may_leave.release(11)
        for thread in crowd:
            thread.join()
