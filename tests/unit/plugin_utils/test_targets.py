import re

import pytest
import yaml
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.targets import hosts_of
from jobyard._inventories import DEFAULT

GROUPS = {"all": ["box1", "box2"]}


@pytest.mark.parametrize("target", ["box1,box2", "box1, box2", "box1:box2"])
def test_several_hosts_in_one_name_get_the_group_to_write(target):
    with pytest.raises(InvalidJob) as refusal:
        hosts_of(target, GROUPS)
    group = yaml.safe_load(str(refusal.value).split("`")[1])
    assert group == {"lab": {"hosts": {"box1": None, "box2": None}}}


def test_a_misspelt_host_gets_the_nearest_name():
    with pytest.raises(InvalidJob, match='Did you mean "box2"'):
        hosts_of("bx2", GROUPS)


def test_a_script_without_hosts_is_told_where_init_has_put_them():
    with pytest.raises(InvalidJob, match=f"Python .* {re.escape(DEFAULT)}"):
        hosts_of("hpc", {"all": []})
