import io

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn import endings
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.resource_manager import ResourceManager
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.web import Silence


@pytest.mark.parametrize(
    ("ask", "answer", "key"),
    [
        (ResourceManager.offer, b"", "application-id"),
        (ResourceManager.offer, b'{"application-id": "a", "maximum-resource-capability": {"vCores": 1}}', "memory"),
        (ResourceManager.version, b'{"clusterInfo": {}}', "resourceManagerVersion"),
        (lambda manager: manager.report("a"), b'{"error": "log in first"}', "app"),
        (lambda manager: endings.of_application(manager.report("a")), b'{"app": {}}', "state"),
    ],
)
def test_an_answer_that_lacks_a_field_is_no_answer(ask, answer, key):
    answers = iter([b'{"clusterInfo": {"haState": "ACTIVE"}}', answer])
    with pytest.raises(Silence, match=f'lacks "{key}"'):
        ask(ResourceManager(["http://rm"], lambda *_: io.BytesIO(next(answers)), {}))
