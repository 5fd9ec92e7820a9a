from support.engine import Play
from support.tail import tail_of


def test_only_the_end_of_the_log_is_read_from_hdfs(edge):
    edge.run(run="seq --format %099.0f 30000")
    lines, count = tail_of(Play(edge), edge, tail=2)
    assert lines == [f"{number:099}" for number in (29_999, 30_000)]
    assert 0 < count < 70_000
