"""Other languages build from the contract, and get the SDK's bytes."""

import base64
import contextlib
import hashlib
import json
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.wire.schema import SERVICE
from tests.support.processes import ROOT, ServerProcess, run
from tests.support.raw import raw_stub

pytestmark = pytest.mark.system

EXAMPLES = ROOT / "examples"
CONTRACT = ROOT / "protos/tensorgen/v1/tensor_service.proto"


def test_a_thousand_node_streams_at_once_all_arrive(client):
    script = """
import { createHash } from "node:crypto";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
const { TensorService } = grpc.loadPackageDefinition(loadSync(process.argv[1])).tensorgen.v1;
const client = new TensorService(process.argv[2], grpc.credentials.createInsecure());
const calls = Array.from({ length: 1000 }, (_, seed) => client.uniform({ shape: [16384], seed }).toArray());
const hash = createHash("sha256");
for (const messages of await Promise.all(calls)) messages.forEach(({ data }) => hash.update(data));
console.log(hash.digest("hex"));
client.close();
"""
    expected = hashlib.sha256(b"".join(client.uniform(16384, seed=seed).tobytes() for seed in range(1000))).hexdigest()
    for flags in ([], ["--max-streams=4"]):
        with ServerProcess(*flags) as server:
            arguments = "--input-type=module", "--eval", script, CONTRACT, server.address
            assert run("node", *arguments, cwd=EXAMPLES / "node").stdout.strip() == expected


def test_grpcurl_through_reflection(server, client):
    request = json.dumps({"shape": [1500, 1000], "seed": 42})
    output = run("grpcurl", "-plaintext", "-d", request, server.address, "tensorgen.v1.TensorService/Uniform").stdout
    chunks = [base64.b64decode(text) for text in re.findall(r'"data": "(.*)"', output)]
    assert len(chunks) == 3
    assert b"".join(chunks) == client.uniform((1500, 1000), seed=42).tobytes()


def test_java_gets_a_file_for_each_message_and_csharp_its_namespace(tmp_path):
    outputs = f"--java_out={tmp_path}", f"--csharp_out={tmp_path}"
    run("protoc", "-I", ROOT / "protos", *outputs, "tensorgen/v1/tensor_service.proto")
    classes = {path.stem for path in (tmp_path / "tensorgen/v1").glob("*.java")}
    assert classes > {"TensorServiceOuterClass", *pb.DESCRIPTOR.message_types_by_name}
    assert "namespace Tensorgen.V1 {" in (tmp_path / "TensorService.cs").read_text()


@pytest.fixture(scope="module")
def go_client(tmp_path_factory):
    """Built with the distribution's Go libraries, and so with no download."""
    root = tmp_path_factory.mktemp("go")
    shutil.copytree(ROOT / "protos", root / "protos")
    source = shutil.copytree(EXAMPLES / "go", root / "src/tensorgen")
    env = {"GO111MODULE": "off", "GOPATH": f"{root}:/usr/share/gocode", "GOCACHE": str(root / "cache")}
    for verb in (["generate", "main.go"], ["vet"], ["build", "-o", root / "client"]):
        run("go", *verb, cwd=source, env=env)
    assert run("gofmt", "-l", source / "main.go").stdout == ""
    return root / "client"


def test_go_resumes_across_a_restart(go_client, local):
    expected = local.uniform((60_000, 1000), seed=2**64 - 1).tobytes()
    with ServerProcess() as first:
        command = go_client, "-server", first.address, "-rows", "60000", "-seed", str(2**64 - 1)
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
        start = process.stdout.read(1)
    with ServerProcess(port=first.port):
        rest, log = process.communicate(timeout=300)
    assert (process.returncode, hashlib.sha256(start + rest).digest()) == (0, hashlib.sha256(expected).digest())
    assert 0 < int(re.search(rb"resuming at byte (\d+)", log)[1]) < len(expected)


@pytest.fixture(scope="module")
def cpp_client(tmp_path_factory):
    build = tmp_path_factory.mktemp("cpp")
    assert "client.cc" not in run("make", "-j2", "-C", EXAMPLES / "cpp", f"BUILD={build}").stderr
    return build / "client"


@pytest.fixture(params=["go", "cpp", "node"])
def example(request):
    """Runs an example for 1500 x 1000 values from seed 42. Gives its exit status, their SHA-256, and its log."""

    def run_example(address):
        if request.param == "node":
            result = run("node", EXAMPLES / "node/client.js", address, check=False)
            return result.returncode, result.stdout.rpartition(" ")[2].strip(), result.stderr
        flags = ["-server"] if request.param == "go" else []
        result = run(
            request.getfixturevalue(f"{request.param}_client"),
            *flags,
            address,
            env={"GRPC_GO_RETRY": "on"},
            check=False,
            text=False,
        )
        return result.returncode, hashlib.sha256(result.stdout).hexdigest(), result.stderr.decode()

    return run_example


@pytest.fixture(scope="module")
def digest(client):
    return hashlib.sha256(client.uniform((1500, 1000), seed=42).tobytes()).hexdigest()


@contextlib.contextmanager
def scripted(answer):
    """The address of a server whose Uniform method is this function of a request and a context."""
    method = grpc.unary_stream_rpc_method_handler(
        answer, pb.UniformRequest.FromString, lambda each: each.SerializeToString()
    )
    server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler(SERVICE, {"Uniform": method})])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0)


def test_an_example_gets_the_sdks_bytes(example, server, digest):
    assert example(server.address) == (0, digest, "")


def test_an_example_resumes(example, server, digest):
    offsets = []

    def one_message_at_a_time(request, context):
        offsets.append(request.offset)
        message = next(stub.Uniform(request))
        yield message
        if message.offset + len(message.data) < message.header.total_bytes:
            time.sleep(0.2)  # Node drops the messages that it has not handed over when an error comes
            context.abort(grpc.StatusCode.UNAVAILABLE, "cut")

    with raw_stub(server.address) as stub, scripted(one_message_at_a_time) as address:
        assert example(address)[:2] == (0, digest)
    assert sorted(set(offsets)) == [0, 2**21, 2**22]


def test_an_example_retries_by_the_service_config(example, server, digest):
    def busy_at_first(request, context):
        if "grpc-previous-rpc-attempts" not in dict(context.invocation_metadata()):
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "busy")
        yield from stub.Uniform(request)

    with raw_stub(server.address) as stub, scripted(busy_at_first) as address:
        assert example(address) == (0, digest, "")


HEADER = {"dtype": "DTYPE_FLOAT32", "shape": [1500, 1000], "seed": 42, "profile": 1, "stream": 0, "total_bytes": 8}
OTHERS = {"dtype": "DTYPE_INT32", "shape": [1000, 1500], "seed": 43, "profile": "PROFILE_TORCH", "stream": 1}


@pytest.mark.parametrize(
    ("messages", "complaint"),
    [
        ([{"header": HEADER, "data": b"1234"}], "got 4 of 8 bytes"),
        ([{"header": HEADER, "data": b"1234"}, {"data": b"1234"}], "got offset 0 where 4 was due"),
        ([{"data": b"1234"}], "no header"),
        ([], "got 0 of 0 bytes"),
        *(([{"header": HEADER | {key: value}, "data": b"12345678"}], "the answer") for key, value in OTHERS.items()),
    ],
)
def test_an_example_passes_no_broken_stream_or_other_tensor(example, messages, complaint):
    with scripted(lambda *_: (pb.UniformResponse(**each) for each in messages)) as address:
        status, _, log = example(address)
    assert status == 1
    assert complaint in log


def from_node(address, method, request, shape):
    script = """
import { connect, fetchTensor } from "./tensors.js";
const client = connect(process.argv[1]);
const { bytes } = await fetchTensor(client, ...JSON.parse(process.argv[2]));
new Float64Array(bytes.buffer, bytes.byteOffset, 0);
process.stdout.write(bytes);
client.close();
"""
    arguments = "--input-type=module", "--eval", script, address, json.dumps([method, request, shape])
    return run("node", *arguments, cwd=EXAMPLES / "node", check=False, text=False)


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ({"profile": "torch-exact"}, "profile is PROFILE_NATIVE, and not torch-exact"),
        ({"dtype": "bfloat16"}, "dtype is DTYPE_FLOAT32, and not bfloat16"),
        ({"stream": "mask"}, "and not mask"),
        ({"stream_name": "mask"}, "no field stream_name"),
        ({"select": {"axes": [{"index": 1}]}}, "no field select"),
        ({"selection": {"axes": [{"slice": {"end": 4}}]}}, "no field selection.axes.0.slice.end"),
        ({"selection": {"axes": [{"index": 1}]}}, "shape is 3, and not 4,3"),
        ({"seed": 2**63 + 1}, "seed is"),
    ],
)
def test_node_notices_what_its_loader_changes(server, mistake, complaint):
    result = from_node(server.address, "normal", {"shape": [4, 3], "seed": 1} | mistake, [4, 3])
    assert (result.returncode, result.stdout) == (1, b"")
    assert complaint in result.stderr.decode()


def test_node_gets_what_it_spells_right(server, local):
    request = {"shape": [4, 3], "seed": str(2**64 - 1), "streamName": "mask", "dtype": "DTYPE_BFLOAT16"}
    got = from_node(server.address, "normal", request | {"selection": {"axes": [{"index": 0}]}}, [3]).stdout
    assert got == local.normal((4, 3), seed=-1, stream="mask", dtype="bfloat16", select=0).tobytes()
    got = from_node(server.address, "normal", {"shape": [4], "seed": 0, "profile": "PROFILE_TORCH_EXACT"}, [4]).stdout
    assert got == local.normal(4, seed=0, profile="torch-exact").tobytes()
    assert from_node(server.address, "linspace", {"stop": 1, "num": 3}, [3]).stdout == local.linspace(0, 1, 3).tobytes()
