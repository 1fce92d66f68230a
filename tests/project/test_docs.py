"""The documentation's Python runs, its links lead somewhere, and its tables are the code's."""

import contextlib
import io
import re
import shlex

import pytest

from tensorgen.values import live_frameworks
from tensorgen.values.cards import CARDS
from tensorgen.values.dtypes import FLOATS, INTEGERS
from tensorgen_server.cli.main import main
from tensorgen_server.profiles.catalog import FRAMEWORKS
from tests.support.devices import require
from tests.support.processes import ROOT, TENSORGEN, ServerProcess, run, scrape

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
TRAINING = ROOT / "docs/training.md"  # which tests/training runs
BLOCK = re.compile(r"(?:<!-- needs (a GPU|torch) -->\n)?```python\n(.*?)```", re.DOTALL)
WITH_TRANSFORMERS = re.compile(r"<!-- needs transformers -->\n```(\w+)\n(.*?)```", re.DOTALL)


def text_of(page):
    return WITH_TRANSFORMERS.sub("", page.read_text())


def scripts():
    """The blocks of a page that need the same thing run as one script."""
    found = {(page, needs) for page in PAGES for needs, _ in BLOCK.findall(text_of(page))} - {(TRAINING, "")}
    for page, needs in sorted(found):
        marks = [pytest.mark.frameworks] if needs == "torch" else []
        yield pytest.param(page, needs, id=f"{page.name} {needs}".strip(), marks=marks)


@pytest.mark.parametrize(("page", "needs"), list(scripts()))
def test_python_blocks_run(server, local, page, needs):
    if needs == "a GPU":
        require(local, "cuda")
    names = {}
    for marker, code in BLOCK.findall(text_of(page)):
        if marker == needs:
            exec(compile(code.replace("localhost:50051", server.address), page.name, "exec"), names)


@pytest.mark.parametrize("page", ["command-line.md", "exporting.md"])
def test_commands_run(page, tmp_path):
    text = text_of(ROOT / "docs" / page)
    for document in re.findall(r"(?s)```json\n(.*?)```", text):
        (tmp_path / "init.json").write_text(document)
    commands = re.findall(r"^tensorgen (.*)", text, re.MULTILINE)
    assert [run(*TENSORGEN, *shlex.split(line), cwd=tmp_path).stderr for line in commands] == [""] * len(commands) != []


@pytest.mark.trainers
def test_a_llama_goes_from_its_config_to_from_pretrained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in WITH_TRANSFORMERS.findall((ROOT / "docs/exporting.md").read_text()):
        if language == "python":
            exec(code, names)
        else:
            for line in code.splitlines():
                assert run(*TENSORGEN, *shlex.split(line)[1:]).stderr == ""
    assert 0.019 < names["model"].lm_head.weight.float().std() < 0.021


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(
        r"\]\(([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```|`QUANTILE.*?`", "", page.read_text())
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def profile_table():
    def described(name, operation):
        dtypes = {FLOATS + INTEGERS: "all", FLOATS: "floats"}.get(operation.dtypes) or ", ".join(operation.dtypes)
        return f"{name}{''.join(f' with `{option.name}`' for option in operation.options)}: {dtypes}"

    rows = []
    for profile, framework in FRAMEWORKS.items():
        operations = "<br>".join(described(*pair) for pair in framework.operations.items())
        rows.append(f"| `{profile}` | {framework.version} | {operations} | {framework.quirks} |")
    return "\n".join(["| Profile | Version | Operations and dtypes | Quirks |", "| --- | --- | --- | --- |", *rows])


def settings_table():
    with contextlib.redirect_stdout(io.StringIO()) as text, pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "999")
        patch.setenv("NO_COLOR", "1")
        with pytest.raises(SystemExit):
            main(["serve", "--help"])
    flags = re.findall(r"^  (--\S+)(?: \S+)?\s+(.*?)(?: Default: (.*)\.)?$", text.getvalue(), re.MULTILINE)
    rows = [f"| `{flag}` | {default} | {meaning} |" for flag, meaning, default in flags]
    return "\n".join(["| Flag | Default | Meaning |", "| --- | --- | --- |", *rows])


def versions_table():
    known = (
        ("torch", live_frameworks.TORCH),
        ("JAX", live_frameworks.JAX),
        ("JAX, in `jax-0.12.1`", live_frameworks.JAX_0_12_1),
    )
    rows = [f"| {name} | {each.call} | {each.versions} |" for name, differences in known for each in differences]
    return "\n".join(["| Framework | Call | Versions that match |", "| --- | --- | --- |", *rows])


def test_the_versions_that_match_are_listed():
    assert f"\n\n{versions_table()}\n\n" in (ROOT / "docs/reproducibility.md").read_text()


def card_table():
    names = {figures: [name for name in CARDS if CARDS[name] == figures] for figures in CARDS.values()}
    rows = [f"| {', '.join(each)} | {count}, {threads} |" for (count, threads), each in names.items()]
    return "\n".join(["| Card | `Gpu` |", "| --- | --- |", *rows])


@pytest.mark.parametrize(
    ("page", "table"),
    [("reproducibility.md", profile_table), ("reproducibility.md", card_table), ("operations.md", settings_table)],
)
def test_a_table_is_what_the_code_declares(page, table):
    assert table().count("\n") >= 10
    assert f"\n\n{table()}\n\n" in (ROOT / "docs" / page).read_text(), f"the table should be:\n{table()}"


def test_every_metric_is_listed():
    with ServerProcess("--processes=2") as server:
        served = set(re.findall(r"# TYPE (tensorgen_\w+)(?<!_created) ", scrape(server.metrics_address)))
    assert served == set(re.findall(r"^\| `(tensorgen_\w+)`", (ROOT / "docs/monitoring.md").read_text(), re.MULTILINE))
