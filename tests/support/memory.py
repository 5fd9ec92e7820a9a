AUTO = {"memory": "auto"}
# Its matrix takes 700 MiB, and the compiler cannot know that.
UNFORESEEABLE_DML = """
rows = 9000 + as.integer(sum(rand(rows=2, cols=2) > 2))
X = rand(rows=rows, cols=10000)
while(FALSE){}
print(sum(X))
"""


def hog(mebibytes, enough):
    """A command that holds memory: for a moment if it has been given `enough`, else until it is killed for it."""
    stay = f"$((JOB_MEMORY_MB < {enough} ? 300 : 0))"
    return f"""python3 -c "import time; hoard = b'x' * ({mebibytes} << 20); time.sleep({stay})" """


def climb(record):
    return [(each["requested_memory_bytes"] >> 20, each["reason"]) for each in record["attempts"]]
