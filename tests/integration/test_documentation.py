"""What `ansible-doc` shows is what the modules and the role accept."""

import json

import pytest
import yaml
from ansible_collections.jobyard.core.plugins.module_utils._job.options import (
    CONTROL_OPTIONS,
    INFO_OPTIONS,
    JOB_OPTIONS,
)
from support.cluster import ROOT
from support.user import User

# Of these options, which only some modules take, those that each takes.
SPECIAL = {"run", "matrix", "checkpoint", "slurm", "gridengine", "htcondor", "yarn", "paddlecloud", "singa", "dml"}
SUBMITTING = {
    "host_job": {"run", "matrix", "checkpoint", "singa", "dml"},
    "slurm_submit": {"run", "matrix", "checkpoint", "slurm", "dml"},
    "gridengine_submit": {"run", "matrix", "checkpoint", "gridengine", "dml"},
    "htcondor_submit": {"run", "matrix", "checkpoint", "htcondor", "dml"},
    "yarn_launch": {"run", "matrix", "checkpoint", "yarn", "dml"},
    "paddlecloud_job": {"run", "paddlecloud"},
    "singa_job": {"checkpoint", "singa"},
}
ACCEPTED = {**dict.fromkeys(SUBMITTING, JOB_OPTIONS), "job_info": INFO_OPTIONS, "job_control": CONTROL_OPTIONS}


@pytest.fixture(scope="module")
def ansible_doc(tmp_path_factory):
    reader = User(tmp_path_factory.mktemp("reader"))
    return lambda *arguments: json.loads(reader.call("ansible-doc", "--json", *arguments).stdout)


@pytest.fixture(scope="module")
def pages(ansible_doc):
    return {
        page["doc"]["module"]: page for page in ansible_doc(*(f"jobyard.core.{name}" for name in ACCEPTED)).values()
    }


@pytest.mark.parametrize(
    ("kind", "public"), [("module", ACCEPTED), ("lookup", ["targets"]), ("role", ["hostfile", "job", "job_env"])]
)
def test_only_public_plugins_are_listed(ansible_doc, kind, public):
    assert set(ansible_doc("--list", "--type", kind, "jobyard.core")) == {f"jobyard.core.{name}" for name in public}


def check_options(documented, accepted):
    for name, option in documented.items():
        field = accepted[name]
        assert option["description"] and option.get("default") == field.default, name
        assert set(option.get("suboptions", ())) == set(field.kind.fields or ()), name
        check_options(option.get("suboptions", {}), field.kind.fields)


@pytest.mark.parametrize("name", ACCEPTED)
def test_a_page_has_the_modules_options_and_examples_that_use_them(pages, name):
    page = pages[name]
    options = page["doc"]["options"]
    check_options(options, ACCEPTED[name])
    if name in SUBMITTING:
        assert SPECIAL & set(options) == SUBMITTING[name]
    else:
        assert set(options) == set(ACCEPTED[name])
    assert page["doc"]["attributes"]["check_mode"]["support"] == "full"
    assert "job" in page["return"]
    used = {option for task in yaml.safe_load(page["examples"]) for option in task[f"jobyard.core.{name}"] or {}}
    assert used and used <= set(options)


def test_the_roles_argument_spec_has_its_defaults():
    options = yaml.safe_load((ROOT / "roles/job/meta/argument_specs.yml").read_text())["argument_specs"]["main"][
        "options"
    ]
    documented = {name: option["default"] for name, option in options.items() if not option.get("required")}
    assert documented == yaml.safe_load((ROOT / "roles/job/defaults/main.yml").read_text())
