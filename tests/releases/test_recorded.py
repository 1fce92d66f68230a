"""What users stored with a release opens, and the names that their programs use are still there."""

import base64
import hashlib
import json
import pickle

import pytest

import tensorgen
from tensorgen_server.cli.main import main
from tests.releases.cases import differing, loader_of, outcome_of, recipe_of, torch_sampler, two_epochs
from tests.releases.surface import surface, torch_surface
from tests.support.devices import require
from tests.support.releases import RECORDS, recorded


@pytest.mark.parametrize("profile", sorted({case["profile"] for case in recorded("recipes")}))
def test_a_recipes_bytes_never_change(either, profile):
    assert differing(either, [case for case in recorded("recipes") if case["profile"] == profile]) == []


@pytest.mark.parametrize("backend", ["numpy", "opencl", "cuda"])
def test_nor_on_another_device(local, backend):
    cases = [case for case in recorded("recipes") if case["profile"] == "native"]
    assert differing(local, cases, device=require(local, backend)) == []


def test_nor_in_a_batch(either):
    cases = [case for case in recorded("recipes") if not {"select", "indices"} & set(case)]
    arrays = iter(either.batch(map(recipe_of, cases)))

    class FromTheBatch:
        def fetch(self, *_, **__):
            return next(arrays)

    assert len(cases) > 300
    assert differing(FromTheBatch(), cases) == []


def test_a_recipes_json_gives_the_same_bytes(local):
    def sha256(text):
        return hashlib.sha256(local.fetch(tensorgen.from_json(text)).tobytes()).hexdigest()

    assert [case["text"] for case in recorded("documents") if sha256(case["text"]) != case["sha256"]] == []


@pytest.mark.parametrize("path", sorted(RECORDS.glob("*/*.safetensors")), ids=lambda path: path.stem)
def test_an_exported_file_is_what_its_recipes_give(path, capsys):
    assert main(["verify", str(path)]) == 0
    assert "every byte is its recipe's" in capsys.readouterr().out


@pytest.mark.parametrize(
    "case",
    [*recorded("pickles"), *(pytest.param(case, marks=pytest.mark.frameworks) for case in recorded("torch_pickles"))],
    ids=lambda case: case["name"],
)
def test_a_pickle_opens_and_works_as_it_did(case):
    stored, expected = base64.b64decode(case["pickle"]), case["outcome"]
    if "MixtureSampler" in case["name"]:  # which now saves a later version of the state that was recorded
        twin = pickle.loads(stored)
        twin.load_state_dict(expected[5])
        expected = [
            *expected[:5],
            expected[5] | {key: twin.state_dict()[key] for key in ("version", "weights")},
            *expected[6:],
        ]
    assert outcome_of(stored) == expected


@pytest.mark.parametrize("case", recorded("states"), ids=lambda case: "{kind}-{profile}".format(**case["state"]))
def test_a_saved_state_goes_on_as_it_did(either, case):
    state = case["state"]
    if state["kind"] == "tensorgen.Sampler":
        sampler = tensorgen.Sampler(either, 101, seed=7, rank=1, world_size=3, profile=state["profile"])
        sampler.load_state_dict(state)
        assert list(sampler) == case["next"]
    else:
        rng = either.generator(profile=state["profile"], gpu=state["gpu"] and tensorgen.Gpu(**state["gpu"]))
        rng.load_state_dict(state)
        assert rng.randperm(12).tolist() == case["next"]


@pytest.mark.frameworks
@pytest.mark.parametrize("case", recorded("torch_states"), ids=lambda case: case["sampler"])
def test_so_does_that_of_a_torch_sampler(either, case):
    sampler = torch_sampler(case["sampler"], either)
    sampler.load_state_dict(case["state"])
    assert two_epochs(sampler) == case["next"]


@pytest.mark.frameworks
@pytest.mark.parametrize("case", recorded("checkpoints"), ids=lambda case: f"{case['workers']} workers")
def test_a_loaders_checkpoint_resumes(local, case):
    loader = loader_of(local, case["workers"], case.get("sampler", "Sampler"))
    loader.load_state_dict(pickle.loads(base64.b64decode(case["pickle"])))
    loader.sampler.set_epoch(1)
    assert [batch.tolist() for batch in loader] == case["rest"]


def made_its_last_argument_optional(command, then, now, table):
    others, _, last = str(then).rpartition(" ")
    return others == now and f"{command} [{last}]" in table


def accepts_the_same_calls(then, now):
    """Old parameters keep their place, kind and default, and new ones have a default."""
    positional = [parameter for parameter in then if parameter.startswith("POSITIONAL")]
    added = set(now) - set(then)
    return now[: len(positional)] == positional and set(then) <= set(now) and all("=" in new for new in added)


@pytest.mark.parametrize(
    ("path", "table"),
    [
        pytest.param(path, table, marks=marks, id=f"{path.parent.name}-{path.stem}")
        for table, marks in ((surface, ()), (torch_surface, pytest.mark.frameworks))
        for path in sorted(RECORDS.glob(f"*/{table.__name__}.json"))
    ],
)
def test_public_names_signatures_flags_and_metrics_stay(path, table):
    then, now = json.loads(path.read_text()), table()
    assert sorted(set(then) - set(now)) == []
    changed = {name: (was, now[name]) for name, was in then.items() if was != now[name]}
    assert not {
        name: pair
        for name, pair in changed.items()
        if not (all(isinstance(side, list) for side in pair) and accepts_the_same_calls(*pair))
        and not made_its_last_argument_optional(name, *pair, now)
    }
