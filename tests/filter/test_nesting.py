"""A recursive schema can nest checks far deeper than a value nests, and V8's stack is small."""

import pytest

from filter.examples import outcomes, raw_arguments, record
from harness.catalog import entry, tool

NODE = {"$ref": "#/$defs/node"}
LAYERS = {
    "any_of": lambda inner: {"anyOf": [inner, {"type": "null"}]},
    "one_of": lambda inner: {"oneOf": [inner, {"type": "object", "minProperties": 9}]},
    "all_of": lambda inner: {"allOf": [inner]},
    "condition": lambda inner: {"if": inner, "else": False},
    "unevaluated": lambda inner: {"anyOf": [inner], "unevaluatedProperties": False},
}
DEEPEST = 124


def layered(name, count):
    node = record(child=NODE)
    for _ in range(count):
        node = LAYERS[name](node)
    schema = {**record(child=NODE), "$defs": {"node": node}}
    return entry(tool(f"{name}_{count}", inputSchema=schema))


CATALOG = [layered(name, count) for name in LAYERS for count in (1, 4, 23)]


@pytest.fixture
def call(guard):
    gate = guard(CATALOG, limits={"depth": 128})

    def call(name, innermost):
        arguments = '{"child":' * DEEPEST + innermost + "}" * DEEPEST
        [(_, code)] = outcomes(gate.post(raw_arguments(arguments, name)))
        return code

    return call


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("innermost", ["{}", '{"junk":1}', "7"])
def test_checks_that_nest_too_deep_are_refused(call, layer, innermost):
    assert call(f"{layer}_23", innermost) == "SCHEMA_VIOLATION"


@pytest.mark.parametrize("name", ["any_of_4", "one_of_4", "all_of_4", "unevaluated_1"])
def test_the_deepest_value_passes_under_a_few_layers(call, name):
    assert call(name, "{}") is None
    assert call(name, "7") == "SCHEMA_VIOLATION"
