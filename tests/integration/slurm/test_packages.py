from support.packages import SUM, builds_in, lock_numpy, point_at

pytest_plugins = ["support.index"]


def test_the_login_node_builds_before_anything_is_queued_and_two_nodes_run_in_it(slurm, user, index, tmp_path):
    point_at(user, index, tmp_path / "store")
    refused = user.jobyard("run", user.job(target="slurm", packages=["numpy==0.1"], run="true"), exits=2)
    assert "no version of numpy==0.1" in refused.stderr and not list(tmp_path.glob("store/jobs/*/*/*"))

    listed = user.job(target="slurm", nodes=2, packages=["numpy"], run=SUM)
    assert user.jobyard("run", listed).stdout.count("sum 10") == 2

    lock_numpy(user.folder, index)
    locked = user.job(target="slurm", nodes=2, packages="pyproject.toml", run=SUM)
    assert user.jobyard("run", locked).stdout.count("sum 10") == 2
    assert [build.stat().st_uid for build in builds_in(tmp_path / "store")] == [slurm.uid] * 2
