"""The names that programs depend on, as a flat table: SDK, backend interface, flags, variables and metrics."""

import contextlib
import enum
import inspect
import io
import os
import re
from unittest import mock

import tensorgen
import tensorgen_server
from tensorgen_server import Server, conformance, interface
from tensorgen_server.cli.main import main
from tests.support.processes import metric, scrape, wait_until


def _parameters(function):
    """Each as `KIND name=default`."""
    return [
        f"{each.kind.name} {each.name}{'' if each.default is each.empty else f'={each.default!r}'}"
        for each in inspect.signature(function).parameters.values()
    ]


def _members(name, kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("tensorgen")]
    fields = [field for base in own for field in inspect.get_annotations(base)]
    for base in kind.__mro__[1:-1]:
        if base.__module__ == "builtins" or base.__name__ in tensorgen.__all__:
            yield f"{name} is a {base.__name__}", None
    if issubclass(kind, enum.Enum):
        yield from ((f"{name}.{member.name}", member.value) for member in kind)
    elif issubclass(kind, tuple):
        yield f"{name} unpacks as", " ".join(kind._fields)
    elif inspect.isfunction(kind.__init__):
        yield name, _parameters(kind.__init__)
    if name.startswith("interface."):
        yield f"{name} must have", " ".join(sorted(getattr(kind, "__abstractmethods__", ())))
    for member in {*fields, *(member for base in own for member in vars(base))}:
        value = inspect.getattr_static(kind, member, None)
        is_protocol = re.fullmatch(r"__a?(enter|exit|iter|next|len|getitem|await|array)__", member)
        if (is_protocol or not member.startswith("_")) and not isinstance(value, kind):
            yield f"{name}.{member}", _parameters(value) if inspect.isfunction(value) else None


def names_in(modules):
    for prefix, module in modules.items():
        for short in module.__all__:
            name, value = f"{prefix}.{short}", getattr(module, short)
            yield name, _parameters(value) if inspect.isfunction(value) else None
            if inspect.isclass(value) and value.__module__.startswith("tensorgen"):
                yield from _members(name, value)


def _python():
    yield from names_in({"tensorgen": tensorgen, "tensorgen_server": tensorgen_server, "interface": interface})
    for fixture in "client", "device":
        yield f"conformance.BackendConformance.{fixture}", hasattr(conformance.BackendConformance, fixture)


def _help(*command):
    with (
        contextlib.redirect_stdout(io.StringIO()) as text,
        mock.patch.dict(os.environ, COLUMNS="999", NO_COLOR="1"),
        contextlib.suppress(SystemExit),
    ):
        main([*command, "--help"])
    return text.getvalue()


def _command_line():
    """A flag's variable is its name, so the flags stand for those too."""
    for command in re.findall(r"^    (\w+)", _help(), re.MULTILINE):
        text = _help(command)
        required = re.sub(r"\[[^]]*\]+", "", text.splitlines()[0]).split()[3:]  # after "usage: tensorgen COMMAND"
        yield f"command {command}", " ".join(required)
        for word in re.findall(r"\[\w+\]", text.splitlines()[0]):  # a positional argument that may be left out
            yield f"command {command} {word}", None
        for flag in re.findall(r"(?:^  |, )(--?[a-z][-\w]*)", text, re.MULTILINE):
            yield f"command {command} {flag}", None


def _metrics():
    with Server(backends="cpu", metrics_listen="127.0.0.1:0") as server, server.client() as client:
        client.uniform(1)
        wait_until(lambda: metric(server.metrics_address, "calls_total"))
        for sample in re.findall(r"^(tensorgen_\S+)", scrape(server.metrics_address), re.MULTILINE):
            yield f"metric {sample}", None


def torch_surface():
    import tensorgen.torch

    return dict(names_in({"tensorgen.torch": tensorgen.torch}))


def surface():
    return dict([*_python(), *_command_line(), *_metrics()])
