MIB = 1 << 20
BURN = "/usr/bin/python3 -c 'import time\nwhile time.process_time() < 0.3: pass'"


def holding(mebibytes, seconds=0.5):
    """Bash that holds this much memory, and about 10 MiB of Python."""
    return f"""/usr/bin/python3 -c "import time; held = b'x' * ({mebibytes} << 20); time.sleep({seconds})" """
