"""What the manual lets users rely on, as plain data. To pin what a release adds:

PYTHONPATH=tests .venv/bin/python -m support.surface > tests/compatibility/surface.json
"""

import functools
import inspect
import json
import os
import re
import subprocess

import click
import jobyard
import yaml
from ansible_collections.jobyard.core.plugins.doc_fragments.options import documented
from ansible_collections.jobyard.core.plugins.module_utils._job import fields
from ansible_collections.jobyard.core.plugins.plugin_utils._engine import site
from jobyard import _cli, runner

from .cluster import ROOT
from .user import BIN

# The pages on which each kind of name has to stand. A job's fields and the inventory's variables may be on any.
_PAGES = {
    "jobyard ": ["commands"],
    "jobyard.": ["python", "functions"],
    "runner.": ["python"],
    "module ": ["playbooks"],
    "playbook ": ["playbooks"],
    "lookup ": ["playbooks"],
    "role ": ["playbooks", "roles"],
}


def missing_from(found, pinned, path=""):
    """Where `found` lacks or has changed something. A mapping may gain keys, and an option may take further types."""
    if (pinned, found) == ("dict", "raw"):
        return []
    if isinstance(pinned, dict) and isinstance(found, dict):
        pairs = [(key, found.get(key, "nothing"), value) for key, value in pinned.items()]
    elif isinstance(pinned, list) and isinstance(found, list) and len(found) == len(pinned):
        pairs = list(zip(range(len(pinned)), found, pinned, strict=True))
    else:
        is_same = found == pinned or (
            isinstance(pinned, float) and isinstance(found, float) and abs(found - pinned) < 1e-9
        )
        return [] if is_same else [f"{path}: was {pinned!r}, is {found!r}"]
    return [line for key, one, other in pairs for line in missing_from(one, other, f"{path}/{key}")]


def surface():
    """A flat mapping of each name to what may not change about it."""
    found = [*_commands(), *_python(), *_options("job", documented(fields.FIELDS)), *_modules(), *_ansible()]
    return {name: promise for name, promise in sorted(found) if is_documented(name)}


def is_documented(name):
    """Whether the name's last word stands in the manual as code."""
    pages = next((pages for kind, pages in _PAGES.items() if name.startswith(kind)), ["*"])
    return re.findall(r"[\w-]+", name)[-1] in set().union(*map(_words_in_code, pages))


@functools.cache
def _words_in_code(page):
    text = "".join(path.read_text() for path in ROOT.glob(f"docs/**/{page}.md"))
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))))


def _commands():
    for name, command in _cli.jobyard.commands.items():
        yield f"jobyard {name}", "command"
        for parameter in command.params:
            if isinstance(parameter, click.Argument):
                yield f"jobyard {name} …", "argument"
                continue
            kind = "flag" if parameter.is_flag or parameter.count else "values" if parameter.multiple else "value"
            for spelling in parameter.opts:
                yield f"jobyard {name} {spelling}", kind
                yield from (
                    (f"jobyard {name} {spelling} {each}", "choice") for each in getattr(parameter.type, "choices", ())
                )


def _python():
    members = {f"runner.{name}": getattr(runner, name) for name in runner.__all__}
    members |= {f"jobyard.{name}": getattr(jobyard, name) for name in jobyard.__all__}
    for owner, kind in [(name, each) for name, each in members.items() if inspect.isclass(each)]:
        members |= {f"{owner}.{name}": each for name, each in vars(kind).items() if not name.startswith("_")}
    for name, member in members.items():
        yield name, f"class({member.__base__.__name__})" if inspect.isclass(member) else type(member).__name__
        parameters = inspect.signature(member).parameters.values() if inspect.isfunction(member) else ()
        for place, each in enumerate(parameters):
            where = "keyword" if each.kind is each.KEYWORD_ONLY else f"position {place}"
            yield f"{name}({each.name})", where + ("" if each.default is each.empty else f", default {each.default!r}")


def _options(prefix, spec):
    for name, option in spec.items():
        default = f", default {option['default']!r}" if option.get("default") is not None else ""
        yield f"{prefix}.{name}", option.get("type", "str") + default + ", required" * bool(option.get("required"))
        yield from ((f"{prefix}.{name} {each}", "choice") for each in option.get("choices", ()))
        yield from _options(f"{prefix}.{name}", option.get("suboptions") or option.get("options", {}))


def _modules():
    names = [f"jobyard.core.{path.stem}" for path in (ROOT / "plugins/modules").glob("[!_]*.py")]
    shown = subprocess.run(
        [BIN / "ansible-doc", "--json", *names],
        env=os.environ | {"ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
    )
    for page in json.loads(shown.stdout).values():
        module, options = f"module {page['doc']['module']}", page["doc"]["options"]
        takes_a_job = "again" in options
        yield module, "takes a job" if takes_a_job else "module"
        yield from ((f"{module} returns {key}", "result") for key in page["return"])
        own = {key: option for key, option in options.items() if not (takes_a_job and key in fields.FIELDS)}
        yield from _options(module, own)


def _ansible():
    for path in ROOT.glob("roles/*/meta/argument_specs.yml"):
        yield from _options(
            f"role {path.parts[-3]}", yaml.safe_load(path.read_text())["argument_specs"]["main"]["options"]
        )
    for path in (ROOT / "playbooks").glob("[!_]*.yml"):
        yield from (
            (f"playbook {path.stem}.{name}", "variable") for name in re.findall(r"[ (=](job_\w+)\b", path.read_text())
        )
    yield from ((f"lookup {path.stem}", "lookup") for path in (ROOT / "plugins/lookup").glob("[!_]*.py"))
    yield from _options("inventory", documented(site.SITE_VARIABLES))


if __name__ == "__main__":
    print(json.dumps(surface(), indent=0, ensure_ascii=False))
