"""Other languages build from the contract, and get the SDK's bytes."""

import base64
import hashlib
import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tensorgen.v1 import tensor_service_pb2 as pb
from tests.support.processes import ROOT, ServerProcess, run

pytestmark = pytest.mark.system

EXAMPLES = ROOT / "examples"
CONTRACT = ROOT / "protos/tensorgen/v1/tensor_service.proto"


def test_node(server, client):
    expected = hashlib.sha256(client.uniform((1500, 1000), seed=42).tobytes()).hexdigest()
    assert f"sha256 {expected}" in run("node", EXAMPLES / "node/client.js", server.address).stdout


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


@pytest.mark.parametrize(
    ("messages", "complaint"),
    [
        ([{"header": {"total_bytes": 8}, "data": b"1234"}], "got 4 of 8 bytes"),
        ([{"header": {"total_bytes": 8}, "data": b"1234"}, {"data": b"1234"}], "got offset 0 where 4 was due"),
        ([{"data": b"1234"}], "no header"),
        ([], "got 0 of 0 bytes"),
    ],
)
def test_go_passes_no_broken_stream_as_whole(go_client, messages, complaint):
    answers = [pb.UniformResponse(**each).SerializeToString() for each in messages]
    methods = {"Uniform": grpc.unary_stream_rpc_method_handler(lambda *_: iter(answers))}
    handler = grpc.method_handlers_generic_handler("tensorgen.v1.TensorService", methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        result = run(go_client, "-server", f"127.0.0.1:{port}", check=False)
    finally:
        server.stop(0)
    assert result.returncode == 1
    assert complaint in result.stderr
