import pytest
from support.hooks import TELL, told


@pytest.mark.slow
def test_it_runs_on_the_target_with_its_secrets_although_nobody_asks(edge):
    hooks = {"on_end": f'[ "$URL" = s3cret ]; {TELL}'}
    job = {"run": "exit 7", "env": {"MARKS": str(edge.marks)}, "secrets": ["URL"]}
    edge.submit(**job, hooks=hooks, secret_values={"URL": "s3cret"})
    assert told(edge) == ["failed,error,7"]
    assert not edge.stored().has("on-end")
