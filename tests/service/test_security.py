"""TLS, mutual TLS and tokens, with real handshakes."""

import contextlib

import grpc
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

import tensorgen
from tensorgen import Retry, Tls
from tensorgen_server import Server
from tensorgen_server.service.security.tokens import Tokens
from tests.support.certificates import issue, mount
from tests.support.processes import TENSORGEN, ServerProcess, metric, run, wait_until
from tests.support.raw import health


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    ours, theirs = issue(folder, "ca"), issue(folder, "other-ca")
    for name, issuer in (("server", ours), ("client", ours), ("stranger", theirs)):
        issue(folder, name, issuer)
    (folder / "tokens").write_text("old-secret\r\n\nnew-secret\n")
    return folder


def attempt(address, **options):
    with tensorgen.Client(address, retry=Retry(rounds=1), timeout=60, **options) as client:
        return client.uniform(10**6).size


def test_tls(files):
    with Server(backends="cpu", tls_cert=files / "server.pem", tls_key=files / "server.key") as server:
        for tls in (Tls(files / "ca.pem"), Tls((files / "ca.pem").read_bytes(), server_name="server.test")):
            assert attempt(server.address, tls=tls)
        for tls in (None, True, Tls(files / "other-ca.pem"), Tls(files / "ca.pem", server_name="impostor.test")):
            with pytest.raises(tensorgen.Unavailable):
                attempt(server.address, tls=tls)


def test_mutual_tls(files):
    pair = {"tls_cert": files / "server.pem", "tls_key": files / "server.key"}
    with Server(backends="cpu", tls_client_ca=files / "ca.pem", **pair) as server:
        assert attempt(server.address, tls=Tls(files / "ca.pem", files / "client.pem", files / "client.key"))
        for identity in ((), (files / "stranger.pem", files / "stranger.key")):
            with pytest.raises(tensorgen.Unavailable):
                attempt(server.address, tls=Tls(files / "ca.pem", *identity))
        flags = "--tls-ca=ca.pem", "--tls-client-cert=client.pem", "--tls-client-key=client.key"
        assert run(*TENSORGEN, "health", "--server", server.address, *flags, cwd=files).stdout == "SERVING\n"


def test_tokens_guard_all_but_health_and_are_never_logged(files):
    with ServerProcess("--token-file", files / "tokens", "--log-level=debug") as server:
        assert attempt(server.address, token="old-secret") == attempt(server.address, token="new-secret\n")
        for token in (None, "new-secre", "new-secret2", "wrong-secret"):
            with pytest.raises(tensorgen.Unauthenticated, match="Bearer"):
                attempt(server.address, token=token)
        for ask in (tensorgen.Client.devices, lambda client: client.uniform(1)):
            with pytest.raises(tensorgen.Unauthenticated):
                ask(tensorgen.Client(server.address))
        with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            ProtoReflectionDescriptorDatabase(channel).get_services()
        assert health(server.address) == "SERVING"
        assert (
            "seed 1"
            in run(
                *TENSORGEN, "uniform", 3, "--seed=1", "--server", server.address, "--token-file", files / "tokens"
            ).stdout
        )
        wait_until(lambda: len(server.logged("UNAUTHENTICATED")) == 7)
        assert metric(server.metrics_address, "calls_total", code="UNAUTHENTICATED") == 7
    assert not server.logged("secre")


@pytest.mark.slow
def test_rotated_secrets_take_effect_and_bad_ones_do_not(files, tmp_path):
    def secrets(holder, authority, token):
        names = {"cert": f"{holder}.pem", "key": f"{holder}.key", "ca": f"{authority}.pem"}
        return {key: (files / name).read_bytes() for key, name in names.items()} | {"tokens": token}

    old = Tls(files / "ca.pem", files / "client.pem", files / "client.key")
    new = Tls(files / "other-ca.pem", files / "stranger.pem", files / "stranger.key")
    mount(tmp_path, "1", **secrets("server", "ca", b"one"))
    flags = "--tls-cert=cert", "--tls-key=key", "--tls-client-ca=ca", "--token-file=tokens", "--max-connection-age=0.2"
    follower = Tls(tmp_path / "ca", tmp_path / "cert", tmp_path / "key")
    with (
        ServerProcess(*flags, cwd=tmp_path) as server,
        tensorgen.Client(server.address, tls=follower, token="one") as client,
    ):
        stream = client.stream(tensorgen.Uniform(2**25))
        mount(tmp_path, "2", **secrets("server", "ca", b"") | {"key": (files / "client.key").read_bytes()})
        wait_until(lambda: len(server.logged("kept what was read before")) == 2)
        assert attempt(server.address, tls=old, token="one")

        mount(tmp_path, "3", **secrets("stranger", "other-ca", b"\xef\xbb\xbftwo\r\n"))
        wait_until(lambda: len(server.logged("reloaded")) == 2)
        assert attempt(server.address, tls=new, token="two")
        with pytest.raises(tensorgen.Unavailable):
            attempt(server.address, tls=old, token="two")
        with pytest.raises(tensorgen.Unauthenticated):  # so its TLS has followed the files
            client.uniform(1)

        (tmp_path / "tokens").unlink()
        wait_until(lambda: server.logged("No such file"))
        assert attempt(server.address, tls=new, token="two")

        server.process.terminate()
        wait_until(lambda: server.logged("stopping"))
        flags = "--tls-ca=ca", "--tls-client-cert=cert", "--tls-client-key=key"
        asked = run(*TENSORGEN, "health", "--server", server.address, *flags, cwd=tmp_path, check=False)
        assert "NOT_SERVING" in asked.stderr
        assert sum(chunk.size for chunk in stream) == 2**25
    assert len(server.logged("kept what was read before")) == 3


def test_a_file_that_is_being_written_is_not_taken(tmp_path):
    def accepts(token):
        with contextlib.suppress(tensorgen.Unauthenticated):
            return tokens.caller_of(f"Bearer {token}") == ""

    (path := tmp_path / "tokens").write_text("old")
    tokens, seen = Tokens(str(path)), []
    for text in ("s", "secr", "secret", "secret"):
        path.write_text(text)
        tokens.check()
        seen.append([token for token in ("old", "s", "secr", "secret") if accepts(token)])
    assert seen == [["old"], ["old"], ["old"], ["secret"]]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--tls-cert=server.pem", "--tls-cert and --tls-key together"),
        ("--tls-cert=absent.pem --tls-key=server.key", "--tls-cert='absent.pem': expected a readable file"),
        ("--tls-cert=server.pem --tls-key=client.key", "KEY_VALUES_MISMATCH"),
        ("--tls-cert=tokens --tls-key=server.key", "a PEM certificate"),
        ("--tls-cert=server.pem --tls-key=server.key --tls-client-ca=tokens", "--tls-client-ca='tokens'"),
        ("--token-file=/dev/null", "one token on each line"),
    ],
)
@pytest.mark.slow
def test_bad_credentials_stop_the_start_with_one_line(files, flags, complaint):
    result = run(*TENSORGEN, "serve", "--listen=127.0.0.1:0", *flags.split(), cwd=files, check=False)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert complaint in result.stderr


def test_listening_beyond_loopback_without_authentication_warns(files):
    def warns(*flags):
        return "anyone who can reach" in run(*TENSORGEN, "serve", "--check", "--backends=cpu", *flags).stderr

    assert warns("--listen=0.0.0.0:0")
    assert warns("--listen=localhost:0", "--http-listen=:0")
    assert not warns("--listen=0.0.0.0:0", "--token-file", files / "tokens")
    assert not warns("--listen=localhost:0")
