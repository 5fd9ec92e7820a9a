import itertools

# Bash that notes when a point begins and ends, around the command that is formatted in.
COUNTED = 'echo + >> "$MARKS/count"; {}; sleep 0.3; echo - >> "$MARKS/count"'


def most_at_once(marks):
    return max(itertools.accumulate(1 if mark == "+" else -1 for mark in marks))


def by_label(record):
    """Carried points keep the order of parameters that they were first given."""
    names = list(record["points"][-1]["params"])
    return {",".join(f"{name}={each['params'][name]}" for name in names): each for each in record["points"]}
