from .waiting import eventually

# A hooks.on_end that leaves a line for each time that it runs.
TELL = 'echo "$JOB_STATE,$JOB_REASON,$JOB_EXIT_CODE" >> "$MARKS/ended"'


def told(target, number=1):
    """Wait for the hook's end without settling the run, which would start it, and then settle in vain."""
    eventually(lambda: target.stored(number).has("on-end-result"))
    assert target.record(number)["on_end"] == {"state": "succeeded", "message": ""}
    return target.marked("ended")
