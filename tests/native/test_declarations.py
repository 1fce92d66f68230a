"""What derives from an operation's declaration, and the explicit parts that must agree with it."""

import inspect

import pytest

from scripts.describe_operations import describe
from tensorgen import DType, Profile
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.recipes import RECIPES
from tensorgen.values.recipes.parameters import REQUIRED, parameters_of
from tensorgen.wire.recipes import read_fields
from tensorgen.wire.schema import REQUESTS
from tensorgen_server.operations.catalog import OPERATIONS
from tests.support.plans import plan_of
from tests.support.processes import ROOT


def test_the_tables_list_the_same_operations_and_dtypes():
    assert set(OPERATIONS) == set(RECIPES)
    for holder in (pb.FetchRequest, pb.BatchItem):
        assert {field.name for field in holder.DESCRIPTOR.oneofs_by_name["request"].fields} == set(OPERATIONS)
    assert {f"DTYPE_{dtype.name}": dtype.code for dtype in DType} | {"DTYPE_UNSPECIFIED": 0} == dict(pb.Dtype.items())


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_declaration_agrees_with_its_recipe_and_its_kernels(local, name):
    operation, recipe = OPERATIONS[name], RECIPES[name]
    message = pb.FetchRequest.DESCRIPTOR.fields_by_name[name].message_type
    assert REQUESTS[recipe.rpc].DESCRIPTOR in (message, pb.FetchRequest.DESCRIPTOR)
    assert f"OPERATION_{name.upper()}" in dict(pb.Operation.items())
    own = {field.name.removesuffix("_integer") for field in message.fields if field.number < 20} - (
        {"starts"} if name != "choice" else {"n"}
    )
    assert own == {parameter.name for parameter in parameters_of(recipe)}
    keywords = {"device", "select", "out"}
    method = dict(inspect.signature(getattr(local, name)).parameters)
    assert {key: each for key, each in method.items() if key not in keywords} == inspect.signature(recipe).parameters
    assert set(local.devices()[0].kernels[name, Profile.NATIVE]) == set(map(DType, operation.dtypes))
    cases = [case for dtype in operation.dtypes for case in operation.cases.recipes(100, DType(dtype))]
    assert {case.dtype for case in cases} == set(map(DType, operation.dtypes))
    assert {type(plan_of(case).parameters) for case in cases} == set(operation.cpu.KERNELS)


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_field_that_the_sdk_leaves_out_reads_as_the_recipes_default(name):
    read = read_fields(RECIPES[name], getattr(pb.FetchRequest(), name), {})
    defaults = {each.name: each.default for each in parameters_of(RECIPES[name]) if each.default is not REQUIRED}
    assert {key: read.get(key, default) for key, default in defaults.items()} == defaults


def test_make_stubs_has_been_run_since_the_recipes_changed():
    assert (ROOT / "server/tensorgen_server/arguments/operations.json").read_text() == describe() + "\n"


@pytest.mark.parametrize("keyword", ["seed", "stream", "profile", "gpu"])
def test_a_generator_refuses_the_keywords_that_are_its_own(local, keyword):
    with pytest.raises(TypeError, match=keyword):
        local.generator(1).shard_shuffle([3], **{keyword: 1})
