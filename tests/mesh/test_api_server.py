"""What `render` writes, before a real API server with no control plane."""

import collections
import itertools
import json

import pytest

from cli.command import Command
from mesh import envoy_gateway_site, istiod
from mesh.acceptance import NOT_CHECKED, Judge
from mesh.api import STRICT, Api
from mesh.renderings import ODD_VALUES, all_renderings, deploy, documents_of
from mesh.sites import identity

pytestmark = [pytest.mark.data, pytest.mark.mesh]


@pytest.fixture(scope="module")
def api(request, tmp_path_factory):
    if request.config.getoption("--mesh"):
        request.getfixturevalue("bridge")
        definitions = {*istiod.DEFINITIONS, *envoy_gateway_site.DEFINITIONS}
    else:
        definitions = request.getfixturevalue("data").glob("crds/**/*.yaml")
    with Api(tmp_path_factory.mktemp("api")) as api:
        api.add_definitions(definitions)
        api.add_namespaces("mcp", "tools")
        yield api


@pytest.fixture(scope="module")
def judge(api):
    return Judge(api)


@pytest.fixture(scope="module")
def renderings(tmp_path_factory, authority):
    return all_renderings(Command(tmp_path_factory.mktemp("operator")), authority)


def test_kubectl_applies_every_rendering(api, renderings):
    texts = (text for rendering in renderings for text in rendering.split("\n---\n"))
    distinct = [text + "\n" for text in dict.fromkeys(texts) if f"kind: {NOT_CHECKED}" not in text]
    api.apply("---\n".join(distinct), "--dry-run=server")


def test_every_object_can_change_into_every_other_form_of_it(judge, renderings):
    forms = collections.defaultdict(set)
    for document in itertools.chain(*map(documents_of, renderings)):
        if document["kind"] != NOT_CHECKED:
            forms[identity(document)].add(json.dumps(document))
    assert len(forms["Deployment", "mcp", "toolgate"]) > 5
    for texts in forms.values():
        documents = list(map(json.loads, texts))
        # Each form is created afresh, since the defaults of its creation stay with an object.
        for number, first in enumerate(documents):
            name = {"name": f"{first['metadata']['name']}-{number}"}
            renamed = [each | {"metadata": each["metadata"] | name} for each in documents]
            assert judge.objection(renamed.pop(number), dry_run=False) is None
            assert list(filter(None, map(judge.objection, renamed))) == []


@pytest.mark.parametrize("key", ODD_VALUES)
def test_render_refuses_what_the_server_would_reject(judge, toolgate, key):
    assert judge.odd_faults(toolgate, key, ["gateway", "envoy-gateway"]) == []


@pytest.mark.parametrize(
    ("good", "bad"), [("0" * 64, "A" * 64), ("number: 8000", "numbr: 8000")], ids=["value", "key"]
)
def test_the_server_does_reject(api, judge, toolgate, good, bad):
    text = deploy(toolgate)("render", "istio").stdout.replace(good, bad)
    assert len(judge.objections(text)) == 1
    done = api.try_kubectl("apply", *STRICT, "--dry-run=server", "--filename=-", stdin=text)
    assert done.returncode == 1


def test_a_label_that_looks_like_another_type_stays_text(api, toolgate):
    selector = dict(
        zip("abcdefgh", ["1.0", "true", "no", "on", "y", "010", "1e3", "null"], strict=True)
    )
    text = deploy(toolgate, policy=None, kubernetes={"selector": selector})(
        "render", "istio"
    ).stdout
    options = [*STRICT, "--dry-run=server", "--output=json", "--filename=-"]
    stored = json.loads(api.kubectl("apply", *options, stdin=text))["items"]
    [plugin] = [each for each in stored if each["kind"] == "WasmPlugin"]
    assert plugin["spec"]["selector"]["matchLabels"] == selector
