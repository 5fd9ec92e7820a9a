import pytest
from ansible_collections.jobyard.core.plugins.module_utils._store.benchmarked import command_of, env_of


@pytest.mark.parametrize(
    ("program", "shown"),
    [
        ({"run": 'a "$B"\nc\n'}, 'a "$B"\nc\n'),
        ({"run": ["a", "b c", "$D"]}, "a 'b c' '$D'"),
        ({"run": "curl https://me:p@ss@host:80/a@b"}, "curl https://me:********@host:80/a@b"),
        ({"dml": {"script": "é.dml", "args": {"n": "1"}}}, '{"dml": {"script": "é.dml", "args": {"n": "1"}}}'),
    ],
)
def test_the_command(program, shown):
    assert command_of(program) == shown


def test_credentials_that_were_written_into_env_are_masked():
    plain = {"MAX_TOKENS": "9", "TOKENIZER": "bpe", "SORT_KEY": "id", "URL": "http://host:80/a@b"}
    hidden = ("HF_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "wandb_api_key")
    env = plain | dict.fromkeys(hidden, "x") | {"DB": "postgres://me:x@host/db"}
    assert env_of({"env": env}) == plain | dict.fromkeys(hidden, "********") | {"DB": "postgres://me:********@host/db"}


def test_a_variable_that_every_point_overrides_is_left_out():
    spec = {"env": {"A": "0", "B": "0"}, "matrix": [{"A": "1"}, {"A": "2", "B": "2"}]}
    assert env_of(spec) == {"B": "0"}
