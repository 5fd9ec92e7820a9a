from support.hooks import TELL, told
from support.target import until

pytest_plugins = ["support.paddlecloud"]


def test_it_runs_on_the_target_although_nobody_asks(cloud):
    cloud.submit(run=until("go"), env={"MARKS": str(cloud.marks)}, hooks={"on_end": TELL})
    cloud.mark("go")
    assert told(cloud) == ["succeeded,,0"]
