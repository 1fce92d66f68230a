"""What derives from an operation's declaration, and the explicit parts that must agree with it."""

import inspect

import pytest

import tensorgen
from tensorgen import DType, Profile
from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.recipes import RECIPES, RandomRecipe
from tensorgen.wire.recipes import CODECS
from tensorgen.wire.schema import REQUESTS
from tensorgen_server.operations.catalog import OPERATIONS
from tests.support.plans import plan_of


def test_the_tables_list_the_same_operations_and_dtypes():
    assert set(OPERATIONS) == set(RECIPES) == set(CODECS)
    for holder in (pb.FetchRequest, pb.BatchItem):
        assert {field.name for field in holder.DESCRIPTOR.oneofs_by_name["request"].fields} == set(OPERATIONS)
    assert {f"DTYPE_{dtype.name}": dtype.code for dtype in DType} | {"DTYPE_UNSPECIFIED": 0} == dict(pb.Dtype.items())


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_declaration_agrees_with_its_recipe_and_its_kernels(local, name):
    operation, recipe = OPERATIONS[name], RECIPES[name]
    common = {"seed", "stream", "dtype", "profile", "gpu"}
    assert {argument.name for argument in operation.arguments} == set(inspect.signature(recipe).parameters) - common
    assert operation.is_random == issubclass(recipe, RandomRecipe)
    assert REQUESTS[recipe.rpc].DESCRIPTOR is pb.FetchRequest.DESCRIPTOR.fields_by_name[name].message_type
    assert callable(getattr(tensorgen.Client, name))
    assert set(local.devices()[0].kernels[name, Profile.NATIVE]) == set(map(DType, operation.dtypes))
    cases = [case for dtype in operation.dtypes for case in operation.cases.recipes(100, DType(dtype))]
    assert {case.dtype for case in cases} == set(map(DType, operation.dtypes))
    assert {type(plan_of(case).parameters) for case in cases} == set(operation.cpu.KERNELS)
