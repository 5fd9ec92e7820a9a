from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm.detection import partitions_in

LISTING = """\
Welcome to the cluster
partition|cpu*|up|2-00:00:00|1|(null)
partition|gpu|up|infinite|3|gpu:a100:4(S:0-1),tmpfs:100G
partition|gpu|up|infinite|2|gpu:a100:4(S:0,1),gpu:1g.10gb:7
partition|gpu|up|infinite|1|shard:16,gpu:2
partition|old|down|infinite|9|gpu:8
"""


def test_the_lines_of_a_partition_are_merged():
    assert {name: (each.is_default, each.summary()) for name, each in partitions_in(LISTING).items()} == {
        "cpu": (True, "1 node, no GPUs, up to 2-00:00:00"),
        "gpu": (False, "6 nodes, 4 a100 or 7 1g.10gb or 2 GPUs per node, no time limit"),
    }
