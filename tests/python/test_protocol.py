"""The Python side of the protocol. tests/cpp/channel_test.cpp has the judge's."""

import ast
import dataclasses
import inspect

import pytest

from warpvet import _native
from warpvet.protocol import messages
from warpvet.protocol.channel import reader_for


def test_the_classes_are_those_that_the_fields_give():
    written, wanted = inspect.getsource(messages), _native.protocol_source()
    assert ast.dump(ast.parse(written)) == ast.dump(ast.parse(wanted)), "run make protocol"


def test_a_record_survives_with_the_records_inside_it():
    probe = messages.Probe(sizes={"rows": 3}, plant=messages.Plant(value="-inf"), dtype="bfloat16")
    assert reader_for(messages.Probe)(_native.complete_probe(probe)) == probe


@pytest.mark.parametrize("change", [lambda fields: fields.pop("scale"), lambda fields: fields.update(scales=1.0)])
def test_a_missing_or_unknown_field_is_an_error_that_names_it(change):
    fields = dataclasses.asdict(messages.Probe())
    change(fields["values"])
    with pytest.raises(_native.Malformed, match="Values.*scale"):
        reader_for(messages.Probe)(fields)


def test_a_misspelt_field_cannot_be_set():
    with pytest.raises(AttributeError):
        messages.Observations().stray_writes = "at 3"
