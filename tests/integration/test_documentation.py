"""What `ansible-doc` shows is what the modules and the role accept."""

import importlib
import json

import pytest
import yaml
from ansible_collections.jobyard.core.plugins.module_utils._operations import serve
from support.cluster import ROOT
from support.user import User

MODULES = sorted(path.stem for path in (ROOT / "plugins/modules").glob("[!_]*.py"))


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    reader = User(tmp_path_factory.mktemp("reader"))
    return json.loads(reader.call("ansible-doc", "--json", *(f"jobyard.core.{name}" for name in MODULES)).stdout)


def accepted_by(name, monkeypatch):
    def stop(argument_spec, supports_check_mode):
        raise SystemExit(argument_spec)

    monkeypatch.setattr(serve, "AnsibleModule", stop)
    with pytest.raises(SystemExit) as stopped:
        importlib.import_module(f"ansible_collections.jobyard.core.plugins.modules.{name}").main()
    return {option: spec for option, spec in stopped.value.code.items() if not option.startswith("_")}


def as_spec(documented):
    spec = {}
    for name, option in documented.items():
        assert option["description"], name
        spec[name] = {key: value for key, value in option.items() if key not in ("description", "suboptions")}
        if "suboptions" in option:
            spec[name]["options"] = as_spec(option["suboptions"])
    return spec


@pytest.mark.parametrize("name", MODULES)
def test_a_page_has_the_modules_options_and_examples_that_use_them(pages, name, monkeypatch):
    page, accepted = pages[f"jobyard.core.{name}"], accepted_by(name, monkeypatch)
    assert as_spec(page["doc"]["options"]) == accepted
    assert page["doc"]["attributes"]["check_mode"]["support"] == "full"
    assert "job" in page["return"]
    used = {option for task in yaml.safe_load(page["examples"]) for option in task[f"jobyard.core.{name}"] or {}}
    assert used and used <= set(accepted)


def test_the_roles_argument_spec_has_its_defaults():
    options = yaml.safe_load((ROOT / "roles/job/meta/argument_specs.yml").read_text())["argument_specs"]["main"][
        "options"
    ]
    documented = {name: option["default"] for name, option in options.items() if not option.get("required")}
    assert documented == yaml.safe_load((ROOT / "roles/job/defaults/main.yml").read_text())
