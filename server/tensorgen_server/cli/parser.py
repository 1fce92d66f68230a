"""The commands and their flags."""

from __future__ import annotations

import argparse
import dataclasses
import functools
import os
import re
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any, NoReturn

from tensorgen_server.arguments import declared, values
from tensorgen_server.arguments.declared import Argument
from tensorgen_server.cli import variables
from tensorgen_server.settings import Settings, flag_of, quantity, seconds, variable_of

_NEGATIVE = re.compile(r"-(\d|\.\d|inf)", re.IGNORECASE)
_NAMING_FLAGS = "--stream", "--stream-name", "--name", "--output", "-o"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.names: list[str] = []
        """The names of the flags that have an environment variable."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")

    def option(self, name: str, text: str | None, *aliases: str, **options: Any) -> None:
        """Adds a flag whose default is its environment variable."""
        self.names.append(name)
        if given := os.environ.get(variable_of(name)):
            is_switch = options.get("action") == "store_true"
            options["default"] = given.lower() not in values.OFF if is_switch else given
            options.pop("required", None)
        self.add_argument(*aliases, flag_of(name), help=text, **options)

    def choice(self, name: str, text: str, *choices: str) -> None:
        """Adds a flag with fixed choices, of which the first is the default.

        argparse's `choices=` would not check a value from the environment variable.
        """

        def check(value: str) -> str:
            if value.lower() not in choices:
                raise argparse.ArgumentTypeError(f"{value!r} is not one of {', '.join(choices)}")
            return value.lower()

        self.option(name, f"{text} Default: {choices[0]}.", type=check, default=choices[0], metavar="|".join(choices))


class _ShapeAction(argparse.Action):
    """Parses a shape that is given as one argument or several."""

    def __call__(
        self, parser: argparse.ArgumentParser, options: argparse.Namespace, words: Any, option_string: Any = None
    ) -> None:
        try:
            setattr(options, self.dest, values.whole_numbers(" ".join(words)))
        except argparse.ArgumentTypeError as error:
            raise argparse.ArgumentError(self, str(error)) from None


def _setting(read: Callable[[str], float], text: str) -> float:
    try:
        return read(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text.strip()!r} is not {error}") from None


def _cpu_target(parser: _Parser) -> None:
    parser.choice("cpu_target", "Compile kernels for this CPU, or for its level: AVX2 or AVX-512.", "host", "portable")


def _serve(parser: _Parser) -> None:
    for field in dataclasses.fields(Settings):
        facts = field.metadata
        parser.option(field.name, f"{facts['help']} Default: {facts['shown']}.", metavar=facts["metavar"])
    text = "Serve from this many processes; auto is the CPU quota. Default: 1."
    parser.option("processes", text, type=values.processes, default="1", metavar="N|auto")
    parser.choice("log_level", "info logs failed calls, and debug every call.", "info", "debug", "warning", "error")
    parser.choice("log_format", "auto is text on a terminal, and JSON elsewhere.", "auto", "json", "text")
    _cpu_target(parser)
    parser.option("check", "Start, which checks the settings and caches the kernels, and stop.", action="store_true")


def _connection(parser: _Parser, default: str = "work in this process") -> None:
    parser.option("server", f"The server, or replicas with commas between. Default: {default}.", metavar="HOST:PORT")
    duration = functools.partial(_setting, seconds)
    parser.option("timeout", "Give up on the server after this long.", type=duration, metavar="TIME")
    parser.option("token_file", "Send this file's first line as a bearer token.", metavar="FILE")
    parser.option("tls", "Use TLS. The flags below imply it.", action="store_true")
    parser.option("tls_ca", "Trust these authorities in place of the public ones.", metavar="FILE")
    parser.option("tls_client_cert", "This client's certificate, for mutual TLS.", metavar="FILE")
    parser.option("tls_client_key", "Its private key.", metavar="FILE")
    parser.option("tls_server_name", "The name to expect in the server's certificate.", metavar="NAME")


def _devices(parser: _Parser) -> None:
    parser.option("json", "Print JSON.", action="store_true")
    _connection(parser)


def _health(parser: _Parser) -> None:
    parser.add_argument("address", nargs="?", metavar="HOST:PORT", help="The same as --server.")
    parser.option("service", "Ask about one service, such as tensorgen.device.cuda:0.", default="", metavar="NAME")
    _connection(parser, "where `tensorgen serve` would listen")


def _argument(parser: _Parser, argument: Argument) -> None:
    read = declared.READERS[argument.kind]
    if argument.kind == "switch":
        parser.option(argument.name, argument.help.removeprefix("Whether to ").capitalize(), action="store_true")
    elif argument.kind == "negation":
        parser.option(f"no_{argument.name}", argument.help.replace("Whether to", "Do not"), action="store_true")
    elif argument.is_positional and argument.kind == "whole_numbers":
        parser.add_argument(argument.name, nargs="+", action=_ShapeAction, help=argument.help)
    elif argument.is_positional:
        parser.add_argument(argument.name, type=read, help=argument.help)
    else:
        parser.option(argument.name, argument.help, type=read, metavar=argument.metavar, required=argument.is_required)


def _tensor(operation: str, parser: _Parser) -> None:
    for argument in declared.ARGUMENTS[operation]:
        _argument(parser, argument)
    _output(parser, is_required=False)


def _output(parser: _Parser, is_required: bool) -> None:
    text = "Write a .npy, a .safetensors, or else raw bytes (- is stdout)."
    parser.option("output", text, "-o", metavar="FILE", required=is_required)
    if parser.get_default("name") is None:
        parser.set_defaults(name=declared.DEFAULT_NAME)
    _devices(parser)


def _export(parser: _Parser) -> None:
    parser.add_argument("file", nargs="?", help='JSON with one recipe, or {"name": recipe, ...}; - is stdin.')
    text = "Write a random checkpoint of the transformers model whose config.json is here, to the folder -o."
    parser.option("from_config", text, metavar="DIR")
    parser.option("seed", "With --from-config: the seed. Default: 0.", type=values.whole)
    parser.option("dtype", "With --from-config: the weights' dtype. Default: the config's.")
    text = "With --from-config: the most data in one file, unless one tensor has more. Default: 5GB."
    parser.option("max_shard_size", text, type=functools.partial(_setting, quantity), metavar="SIZE")
    _argument(parser, declared.NAME)
    _argument(parser, declared.DEVICE)
    _output(parser, is_required=True)


def _verify(parser: _Parser) -> None:
    parser.add_argument("file", help="A .safetensors file, or a model's folder, that tensorgen wrote.")
    _argument(parser, declared.DEVICE)
    _devices(parser)


# name: (what it does, its arguments, the module that runs it)
_COMMANDS: dict[str, tuple[str, Callable[[_Parser], None], str]] = {
    "serve": ("Run the server.", _serve, "serve"),
    **{name: (text, functools.partial(_tensor, name), "generate") for name, text in declared.SUMMARIES.items()},
    "export": ("Write the tensors of a JSON file of recipes, or a model from its config.", _export, "export"),
    "verify": (
        "Exit with 0 if a .safetensors file or a model's folder holds what its recipes give.",
        _verify,
        "verify",
    ),
    "compile": ("Compile every kernel into the cache, so that later starts are quick.", _cpu_target, "compile"),
    "devices": ("List the devices, and the backends that did not load.", _devices, "devices"),
    "health": ("Exit with 0 if a server is serving.", _health, "health"),
}


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """Reads the command line, or exits with one line about what is wrong."""
    epilog = "Every flag has a variable: --max-streams is TENSORGEN_MAX_STREAMS."
    parser = _Parser(prog="tensorgen", description="Generates tensors, or serves them.", epilog=epilog)
    parser.add_argument("--version", action="version", version=f"tensorgen {metadata.version('tensorgen')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    flags: set[str] = set()
    for name, (text, add_arguments, module) in _COMMANDS.items():
        aliases = [name.replace("_", "-")] if "_" in name else []
        command = commands.add_parser(
            name, aliases=aliases, help=text, description=text, epilog=epilog, allow_abbrev=False
        )
        command.set_defaults(command=name, module=module)
        add_arguments(command)
        flags.update(command.names)
    parser.set_defaults(warnings=variables.warnings(flags))
    return parser.parse_args(_escape_negatives(arguments or ["--help"]))


def _escape_negatives(arguments: Sequence[str]) -> list[str]:
    """Keeps argparse from reading a value such as -1e-3 as a flag, by putting a space before it."""
    words: list[str] = []
    for word in arguments:
        if not _NEGATIVE.match(word):
            words.append(word)
        elif words and words[-1] in _NAMING_FLAGS:  # a space would become part of the name
            words[-1] += f"={word}"
        else:
            words.append(f" {word}")
    return words
