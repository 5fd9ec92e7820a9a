import os
import pickle
import tempfile
import traceback


def in_a_fork(function):
    """Call a function in a child process, and return its result or raise its exception."""
    # A file and not a pipe, which the forks of other threads would hold open.
    with tempfile.TemporaryFile() as answer:
        child = os.fork()
        if not child:
            try:
                answer.write(_pickled_outcome(function))
                answer.flush()
                os._exit(0)
            finally:
                os._exit(1)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code:
            raise ChildProcessError(f"the fork ended with {code}")
        answer.seek(0)
        result, error = pickle.load(answer)
    if error:
        raise error
    return result


def _pickled_outcome(function):
    try:
        return pickle.dumps((function(), None))
    except Exception as error:
        error.add_note(f"In the fork:\n{''.join(traceback.format_tb(error.__traceback__))}")
        return pickle.dumps((None, error))
