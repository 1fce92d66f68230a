"""Every public name is in the API reference, its docstring is complete, and its examples run."""

import dataclasses
import doctest
import importlib
import inspect
import pkgutil
import re

import numpy as np
import pytest
import yaml

import tensorgen
from tensorgen.api.operations import Options
from tests.support.processes import ROOT

MODULES = "tensorgen", "tensorgen_server", "tensorgen_server.interface"
IN_REFERENCE = [
    name for page in sorted(ROOT.glob("docs/reference/*.md")) for name in re.findall(r"(?m)^::: (.*)", page.read_text())
]
NEED_TORCH = [name for name in IN_REFERENCE if name.startswith("tensorgen.torch.")]

# Users get these from a client, and never call their constructors.
MADE_BY_A_CLIENT = {"Generator", "AsyncGenerator", "Stream", "AsyncStream", "Lazy", "LazyTensor"}
# A plug-in overrides the methods of these modules' classes, so each class has one example for all its methods.
FOR_SUBCLASSING = {"tensorgen_server.interface", "tensorgen_server.conformance"}


def hidden_members():
    """The pattern of the members that the site leaves out."""
    plugins = yaml.load((ROOT / "mkdocs.yml").read_text(), yaml.BaseLoader)["plugins"]
    filters = plugins[-1]["mkdocstrings"]["handlers"]["python"]["options"]["filters"]
    return re.compile("|".join(pattern.removeprefix("!") for pattern in filters))


HIDDEN = hidden_members()


def is_ours(value):
    return callable(value) and str(getattr(value, "__module__", "")).startswith("tensorgen")


def definitions(names):
    """Each function and class with one of these names, and each member of those classes, where it is defined."""
    found = {}
    for value in filter(is_ours, map(pkgutil.resolve_name, names)):
        found[value.__qualname__] = value
        for base in filter(is_ours, getattr(value, "__mro__", ())):
            for name, member in vars(base).items():
                member = getattr(member, "__func__", member)
                if is_ours(member) or isinstance(member, property):
                    found[f"{base.__qualname__}.{name}"] = member
    return found


def public(names):
    """The definitions that the site shows. An override without a docstring is left to the method that it overrides."""
    found = {name: value for name, value in definitions(names).items() if not HIDDEN.match(name.rpartition(".")[2])}
    return {
        name: value for name, value in found.items() if "." not in name or value.__doc__ or not inspect.getdoc(value)
    }


def section(docstring, *titles):
    return "".join(re.findall(rf"(?m)^(?:{'|'.join(titles)}):\n((?:(?:    .*)?\n)*)", docstring + "\n"))


def parameters_of(value):
    if not inspect.isclass(value):
        return [name for name in inspect.signature(value).parameters if name not in ("self", "cls")]
    if issubclass(value, dict | tuple):  # a TypedDict or a NamedTuple
        return list(value.__annotations__)
    has_constructor = dataclasses.is_dataclass(value) or (is_ours(value.__init__) and not issubclass(value, str))
    return parameters_of(value.__init__) if has_constructor and value.__name__ not in MADE_BY_A_CLIENT else []


def missing_from(value):
    """What a definition's docstring lacks."""
    docstring = inspect.cleandoc(value.__doc__ or "")
    if not docstring.partition("\n")[0].endswith("."):
        yield "a summary"
    if isinstance(value, property) or value.__module__.startswith("tensorgen_server.operations"):
        return  # the records of a plan's constants are defined by docs/streams.md
    if inspect.isclass(value) and issubclass(value, tensorgen.TensorgenError):  # all share one constructor
        docstring += "\n\nArgs:\n" + section(inspect.getdoc(tensorgen.TensorgenError), "Args")
    described = set(re.findall(r"(?m)^    \**(\w+)(?: \(.*\))?: \S", section(docstring, "Args", "Attributes")))
    if "options" in described:
        described |= set(Options.__annotations__)
    yield from (f"an Args entry for {name}" for name in parameters_of(value) if name not in described)
    is_method = "." in value.__qualname__
    returns = not inspect.isclass(value) and inspect.signature(value).return_annotation not in (None, "None")
    if returns and not section(docstring, "Returns", "Yields").strip():
        yield "Returns"
    if ">>> " not in section(docstring, "Example") and not (is_method and value.__module__ in FOR_SUBCLASSING):
        yield "an Example"


def examples(names):
    """The docstrings that have examples, by the marker of what they need."""
    by_marker = {None: {}, "frameworks": {}, "trainers": {}}
    for name, value in definitions(names).items():
        docstring = value.__doc__ or ""
        code = "".join(example.source for example in doctest.DocTestParser().get_examples(docstring))
        if "transformers" in code:
            by_marker["trainers"][name] = docstring
        elif re.search(r"import torch|tensorgen\.(torch|to_torch|to_jax)", code):
            by_marker["frameworks"][name] = docstring
        elif code:
            by_marker[None][name] = docstring
    return by_marker


@pytest.fixture
def failures_of(server, client):
    """Runs a docstring's examples with the names that docs/reference/client.md promises, and returns the report."""

    def run(name, docstring):
        names = {"client": client, "np": np, "tensorgen": tensorgen}
        text = docstring.replace("localhost:50051", server.address)
        report = []
        test = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
        doctest.DocTestRunner(verbose=False).run(test, out=report.append)
        return "".join(report)

    return run


WITHOUT_TORCH = [name for name in IN_REFERENCE if name not in NEED_TORCH]
QUICK_EXAMPLES = examples(WITHOUT_TORCH)[None]


@pytest.mark.parametrize("module", [*MODULES, pytest.param("tensorgen.torch", marks=pytest.mark.frameworks)])
def test_every_exported_name_is_in_the_reference(module):
    exported = {f"{module}.{name}" for name in importlib.import_module(module).__all__}
    assert exported - {"tensorgen_server.interface.Array"} - set(IN_REFERENCE) == set()  # listed with the clients


@pytest.mark.parametrize(
    "names", [pytest.param(WITHOUT_TORCH, id="sdk"), pytest.param(NEED_TORCH, id="torch", marks=pytest.mark.frameworks)]
)
def test_docstrings_are_complete(names):
    missing = {name: list(missing_from(value)) for name, value in public(names).items()}
    assert len(missing) > len(names)
    assert {name: parts for name, parts in missing.items() if parts} == {}


def test_an_incomplete_docstring_is_found():
    def scale(tensor, factor) -> float:
        """Scales

        Args:
            tensor: The tensor.
        """

    assert list(missing_from(scale)) == ["a summary", "an Args entry for factor", "Returns", "an Example"]


@pytest.mark.parametrize("name", QUICK_EXAMPLES)
def test_example(name, failures_of):
    assert failures_of(name, QUICK_EXAMPLES[name]) == ""


@pytest.mark.parametrize(
    "marker", [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("frameworks", "trainers")]
)
def test_examples_that_need_a_framework(marker, failures_of):
    docstrings = examples(IN_REFERENCE)[marker]
    assert docstrings
    assert "".join(failures_of(name, docstring) for name, docstring in docstrings.items()) == ""


def test_a_wrong_example_is_found(failures_of):
    assert "Got:\n    3" in failures_of("wrong", ">>> len(client.uniform(3))\n4\n")
