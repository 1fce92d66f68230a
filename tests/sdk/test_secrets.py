"""Where a client's token comes from, and which pickles hold it."""

import asyncio
import copy
import multiprocessing
import operator
import pickle

import pytest

from tensorgen import AsyncClient, Client, InvalidArgument, Sampler, Tls, Unauthenticated
from tensorgen_server import Server
from tests.support.certificates import issue

TOKEN = "open-sesame"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    tokens = tmp_path_factory.mktemp("server") / "tokens"
    tokens.write_text(TOKEN)
    with Server(backends="cpu", token_file=tokens) as server:
        yield server.address


def sampler_of(address, **options):
    return Sampler(Client(address, **options), 9, seed=1), list


def torch_sampler_of(address, **options):
    from tensorgen.torch import DistributedSampler

    return DistributedSampler(range(9), 1, 0, seed=1, client=Client(address, **options)), list


def pass_of(address, **options):
    return iter(sampler_of(address, **options)[0]), list


def generator_of(address, **options):
    return Client(address, **options).generator(1), operator.methodcaller("randperm", 9)


def async_generator_of(address, **options):
    return AsyncClient(address, **options).generator(1), await_shuffle


def await_shuffle(rng):
    return asyncio.run(rng.randperm(9))


holders = pytest.mark.parametrize(
    "make",
    [
        sampler_of,
        pass_of,
        generator_of,
        async_generator_of,
        pytest.param(torch_sampler_of, marks=pytest.mark.frameworks),
    ],
)


@pytest.fixture
def shuffle(local):
    return local.randperm(9, seed=1).tolist()


@holders
def test_a_pickle_lacks_the_token_and_takes_the_variables(address, make, shuffle, monkeypatch):
    holder, use = make(address, token=TOKEN)
    stored = pickle.dumps(holder)
    assert TOKEN.encode() not in stored
    with pytest.raises(Unauthenticated, match="token_file=, or set TENSORGEN_TOKEN"):
        use(pickle.loads(stored))
    for twin in copy.deepcopy(holder), copy.copy(holder), holder:
        assert list(use(twin)) == shuffle
    monkeypatch.setenv("TENSORGEN_TOKEN", TOKEN)
    assert list(use(pickle.loads(stored))) == shuffle
    assert TOKEN.encode() not in pickle.dumps(make(address)[0])


@holders
def test_a_pickle_keeps_the_path_of_a_token_file_and_opens_without_the_file(address, make, shuffle, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    holder, use = make(address, token_file=tmp_path / "token")
    stored = pickle.dumps(holder)
    assert TOKEN.encode() not in stored
    assert list(use(pickle.loads(stored))) == shuffle
    (tmp_path / "token").unlink()
    elsewhere = pickle.loads(stored)
    with pytest.raises(InvalidArgument, match=r"token_file=.*No such file"):
        use(elsewhere)


def test_a_multiprocessing_worker_gets_the_token(address, shuffle):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for make in sampler_of, generator_of:
            holder, use = make(address, token=TOKEN)
            assert list(pool.apply(use, [holder])) == shuffle


def test_a_pickled_client_keeps_it(address):
    assert pickle.loads(pickle.dumps(Client(address, token=TOKEN))).uniform(3).size == 3


def test_a_token_file_is_followed_as_it_changes(address, tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORGEN_TOKEN", TOKEN)
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "token"
    file.write_text("expired")
    client = Client(address, token_file="token")
    monkeypatch.chdir("/")
    with pytest.raises(Unauthenticated):
        client.uniform(3)
    for text in f"\ufeff{TOKEN}\r\nanother\r\n", "":  # and empty while it is being replaced
        file.write_text(text, "utf-8")
        assert client.uniform(3).size == 3
    for options in {"token_file": file}, {"token_file": tmp_path}, {"token_file": 3}, {"token": "a", "token_file": "b"}:
        with pytest.raises(InvalidArgument, match="token_file"):
            Client(address, **options)


def test_a_private_key_stays_out_of_a_pickle_and_its_path_does_not(tmp_path, shuffle):
    authority = issue(tmp_path, "ca")
    for name in "server", "client":
        issue(tmp_path, name, authority)
    ca, cert, key = (tmp_path / name for name in ("ca.pem", "client.pem", "client.key"))
    pair = {"tls_cert": tmp_path / "server.pem", "tls_key": tmp_path / "server.key"}
    with Server(backends="cpu", tls_client_ca=ca, **pair) as server:
        by_path, *by_contents = (
            pickle.dumps(sampler_of(server.address, tls=Tls(ca, cert, given))[0])
            for given in (key, key.read_bytes(), key.read_text())
        )
        assert list(pickle.loads(by_path)) == shuffle
        for stored in by_contents:
            assert b"PRIVATE KEY" not in stored
            with pytest.raises(InvalidArgument, match="give Tls the key's path"):
                list(pickle.loads(stored))
