import contextlib
import posixpath
import random

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn import pieces
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.allocation.growing_copy import GrowingCopy
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.web import Denied, Silence


class Files:
    """One folder of HDFS, in which a write or a delete may fail before or after its effect."""

    def __init__(self, chance=0):
        self.files, self.sent, self.before_read = {}, 0, []
        self.random, self.chance = random.Random(1), chance

    def may_fail(self):
        if self.random.random() < self.chance:
            raise Silence("timed out")

    def write(self, path, data):
        self.may_fail()
        self.sent += len(data)
        self.files.setdefault(path, data)
        self.may_fail()

    def delete(self, path):
        self.may_fail()
        self.files.pop(path, None)

    def listing(self, _folder):
        return {posixpath.basename(path): {"length": len(data)} for path, data in self.files.items()}

    def read(self, path, offset, length):
        if self.before_read:
            self.before_read.pop()()
        if path not in self.files:
            raise Denied("gone", "FileNotFoundException")
        return self.files[path][offset : offset + length]


def grow(copy, line):
    with copy.source.open("ab") as file:
        file.write(line)
    copy.catch_up()


@pytest.mark.parametrize("chance", [0, 0.2])
def test_a_reader_gets_all_that_was_copied_and_only_what_was_written(tmp_path, chance):
    hdfs = Files(chance)
    copy = GrowingCopy(tmp_path / "log", hdfs, "/run/log")
    for number in range(500):
        with contextlib.suppress(Silence):
            grow(copy, b"%d\n" % number * (1 + number % 7))
        read, written = pieces.read(hdfs, "/run/log"), copy.source.read_bytes()
        assert written.startswith(read) and len(read) >= copy.copied
        assert pieces.read(hdfs, "/run/log", number, 50) == read[number : number + 50]
    assert copy.copied > 0.9 * copy.size()


def test_few_pieces_stay_and_no_byte_is_sent_often(tmp_path):
    hdfs = Files()
    copy = GrowingCopy(tmp_path / "log", hdfs, "/run/log")
    for _ in range(4000):
        grow(copy, b"one line of a log\n")
    assert len(hdfs.files) <= 12 and hdfs.sent <= 12 * copy.size()


def test_a_piece_may_be_replaced_between_the_listing_and_the_read(tmp_path):
    hdfs = Files()
    copy = GrowingCopy(tmp_path / "log", hdfs, "/run/log")
    grow(copy, b"first\n")
    hdfs.before_read.append(lambda: grow(copy, b"second\n"))
    assert pieces.read(hdfs, "/run/log") == b"first\nsecond\n"
