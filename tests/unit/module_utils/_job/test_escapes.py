import html
import json
import pprint
import shlex
import subprocess
import urllib.parse

import pytest
import yaml
from ansible_collections.jobyard.core.plugins.module_utils._store.logs import Masker

SECRETS = ["left'right", 'left"right', "left'\"\\ $`&<+/=right", "left\n\t\x1b'right\n", "left é'😀right", "leftéright"]


def bash(script, locale="C.UTF-8"):
    def show(secret):
        environment = {"S": secret, "LC_ALL": locale}
        return subprocess.check_output(["/bin/bash", "-c", script], env=environment, stderr=subprocess.STDOUT).decode()

    return show


PRINTERS = {
    "set -x": bash('set -x; : "$S" "Bearer $S"; COPY=$S'),
    "set -x without UTF-8": bash('set -x; : "$S"', "C"),
    "set -x of JSON": lambda secret: bash('set -x; : "$S"')(json.dumps({"token": secret})),
    "printf %q": bash('printf %q "$S"'),
    "declare": bash("declare -p S; set | grep ^S="),
    "dict": lambda secret: str({"a": secret, "b": f'"{secret}"', "c": secret.encode()}),
    "JSON": lambda secret: json.dumps(secret) + json.dumps(secret, ensure_ascii=False),
    "JSON in a dict": lambda secret: str({"body": json.dumps({"token": secret})}),
    "a dict in JSON": lambda secret: json.dumps({"message": str({"token": secret})}),
    "shlex": shlex.quote,
    "URL": lambda secret: urllib.parse.quote(secret) + urllib.parse.urlencode({"token": secret}),
    "HTML": html.escape,
}


def masked(secret, text):
    masker = Masker([secret])
    return (b"".join(masker.feed(bytes([byte])) for byte in text.encode()) + masker.feed(b"", last=True)).decode()


@pytest.mark.parametrize("secret", SECRETS)
@pytest.mark.parametrize("printer", PRINTERS)
def test_an_escaped_secret_is_masked(printer, secret):
    printed = PRINTERS[printer](secret)
    shown = masked(secret, printed)
    assert "left" in printed and "left" not in shown and "right" not in shown, printed


def test_the_text_around_it_stays():
    assert masked("'it's", yaml.safe_dump({"token": "'it's", "lr": 1})) == "lr: 1\ntoken: '********'\n"


@pytest.mark.parametrize(
    "printer",
    [bash("echo $S"), bash('sed "s/^/  /" <<<"$S"'), lambda key: pprint.pformat({"key": key}, width=20), yaml.dump],
)
def test_a_key_is_masked_whatever_comes_between_its_lines(printer):
    key = "-----BEGIN-----\nMIIEleft/+AAAA\nBKcwrightAA==\n-----END-----\n"
    shown = masked(key, printer(key))
    assert "********" in shown and "left" not in shown and "right" not in shown


def test_a_passphrase_is_masked_when_a_shell_has_split_it():
    phrase = "it's  a,b horse!"
    assert masked(phrase, bash("set -x; echo $S")(phrase)) == "+ echo ********\n********\n"


def test_the_short_lines_of_a_secret_are_not_masked_alone():
    assert masked('{\n  "token": "abcdef"\n}', "{'loss': 1}") == "{'loss': 1}"
