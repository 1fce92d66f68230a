"""Clients in forked and spawned processes, and behind proxy variables."""

import socket
import sys

import pytest

from tensorgen_server import Server
from tests.support.devices import ScriptedDevice, require
from tests.support.processes import run

IN_WORKERS = """
import multiprocessing, sys
{first_import}
import tensorgen, tensorgen_server

def work(seed):
    try:
        return client.uniform(1_200_000, seed=seed).tobytes() == expected[seed], client.uniform(3).shape
    except tensorgen.TensorgenError as error:
        return str(error)

def adopt(*given):
    global client, expected
    client, expected = given

if __name__ == "__main__":
    client = tensorgen.Client(sys.argv[1]) if sys.argv[1] else tensorgen_server.LocalClient(threads=2)
    expected = [client.uniform(1_200_000, seed=seed).tobytes() for seed in range(4)]
    for _ in range(3):
        with multiprocessing.get_context(sys.argv[2]).Pool(2, adopt, (client, expected)) as pool:
            print(*set(pool.map_async(work, range(4)).get(120)), sep="\\n")
        assert work(0) == (True, (3,))
"""

WHILE_IN_USE = """
import multiprocessing, sys
from concurrent.futures import ThreadPoolExecutor
import tensorgen

def work(seed):
    return client.uniform(10**6, seed=seed).tobytes()

client = tensorgen.Client(sys.argv[1])
expected, recipe = work(1), tensorgen.Uniform(10**7)
stream, chunks = client.stream(recipe), []
with ThreadPoolExecutor(1) as thread:
    busy = thread.submit(lambda: all(work(1) == expected for _ in range(100)))
    for _ in range(4):
        chunks.append(next(stream).tobytes())
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(work, (1,)).get(120) == expected
    print(busy.result(), b"".join([*chunks, *stream]) == client.fetch(recipe).tobytes())
"""

STRAIGHT_AFTER_A_CALL = """
import os, signal, sys, tensorgen

client = tensorgen.Client(sys.argv[1])
for _ in range(150):
    signal.alarm(30)
    client.uniform(1_200_000)
    for _ in range(2):
        if not os.fork():
            signal.alarm(20)
            os._exit(client.uniform(3).size)
    assert [os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(2)] == [3, 3]
print("done")
"""

AMID_A_SILENT_CALL = """
import os, sys, time, tensorgen
from concurrent.futures import ThreadPoolExecutor

client = tensorgen.Client(sys.argv[1], retry=tensorgen.Retry(rounds=1))
with ThreadPoolExecutor(1) as thread:
    result = thread.submit(client.uniform, 40, seed=1, device="fake")
    for forks in range(30):
        time.sleep(0.2)
        if result.done():
            break
        os.waitpid(os.fork() or os._exit(0), 0)
    print(result.result().tobytes() == client.uniform(40, seed=1).tobytes(), 1 < forks < 29)
"""

AMID_A_GENERATOR = """
import os, signal, sys, threading, tensorgen, tensorgen_server

client = tensorgen.Client(sys.argv[1]) if sys.argv[1] else tensorgen_server.LocalClient()
rng, is_over = client.generator(1, profile="torch"), threading.Event()
rng.uniform(3)
thread = threading.Thread(target=lambda: [rng.uniform(10**6) for _ in range(10**4) if not is_over.is_set()])
thread.start()
for _ in range(10):
    is_over.wait(0.01)
    if not os.fork():
        signal.alarm(60)
        twin = client.generator(profile="torch")
        twin.load_state_dict(rng.state_dict())
        os._exit(int((rng.uniform(3) == twin.uniform(3)).sum()))
    print(os.waitstatus_to_exitcode(os.wait()[1]))
is_over.set()
"""

AFTER_AN_ACCELERATOR = """
import os, signal, sys, tensorgen, tensorgen_server

used = tensorgen_server.LocalClient()
used.uniform(10**6, device=sys.argv[1])
if not os.fork():
    signal.alarm(60)
    for client in (used, tensorgen_server.LocalClient()):
        try:
            client.uniform(10**6, device=sys.argv[1])
        except tensorgen.TensorgenError as error:
            print("'spawn'" in str(error), client.uniform(3).size, flush=True)
        client.close()
    sys.exit()
print(os.waitstatus_to_exitcode(os.wait()[1]), used.uniform(3, device=sys.argv[1]).size)
"""

DROPPED_IN_A_CHILD = """
import gc, os, sys, tensorgen_server

used = tensorgen_server.LocalClient()
used.uniform(10**6, device=sys.argv[1])
context = used._engine.registry.find(sys.argv[1]).context
held = context.reference_count  # by each queue, buffer and program
child = os.fork()
if child:
    os.wait()
del used
gc.collect()
print("parent" if child else "child", "keeps" if context.reference_count == held else "releases", flush=True)
os._exit(0)
"""

MANY_STREAMS = """
import ctypes, sys, time, psutil, tensorgen

client, process = tensorgen.Client(sys.argv[1]), psutil.Process()
client.uniform(1)
before, streams = process.memory_info().rss, [client.stream(tensorgen.Uniform(10**10)) for _ in range(16)]
for _ in range(20):
    for stream in streams:
        next(stream)
time.sleep(2)
ctypes.CDLL(None).malloc_trim(0)  # what the allocator keeps for later is no stream's
print((process.memory_info().rss - before) / 16 / 2**20)
"""

IN_A_DATA_LOADER = """
import sys, torch, tensorgen

class Noise(torch.utils.data.Dataset):
    def __init__(self, client):
        self.client = client

    def __getitem__(self, index):
        return index, tensorgen.to_torch(self.client.normal(4, seed=index))

if __name__ == "__main__":
    client = tensorgen.Client(sys.argv[1])
    def make():
        sampler = tensorgen.Sampler(client, 100, seed=1)
        return sampler, torch.utils.data.DataLoader(
            Noise(client), 10, sampler=sampler, num_workers=2, multiprocessing_context=sys.argv[2], timeout=120
        )
    seen, (sampler, loader) = [], make()
    client.devices()
    for indices, noise in loader:
        seen += indices.tolist()
        assert noise[0].tolist() == client.normal(4, seed=indices[0]).tolist()
        if len(seen) == 30:
            break
    assert int(sampler.state_dict()["position"]) > 30
    state, (sampler, loader) = sampler.state_dict(consumed=30), make()
    sampler.load_state_dict(state)
    sampler.set_epoch(0)
    assert len(loader) == 7
    seen += [index for indices, _ in loader for index in indices.tolist()]
    print(seen == client.randperm(100, seed=1).tolist())
"""

A_PASS_IN_A_DATASET = """
import sys, torch
from tensorgen.torch import DistributedSampler

class Held(torch.utils.data.IterableDataset):
    def __init__(self, sampler):
        self.indices = iter(sampler)

    def __iter__(self):
        return self.indices

if __name__ == "__main__":
    sampler = DistributedSampler(range(200_000), 1, 0)
    dataset = Held(sampler)
    seen = [next(dataset.indices)]
    loader = torch.utils.data.DataLoader(dataset, 5000, num_workers=1, multiprocessing_context=sys.argv[1], timeout=120)
    seen += [index for batch in loader for index in batch.tolist()]
    print(seen == seen[:1] + list(dataset.indices) == list(sampler), len(set(seen)))
"""

AFTER_THE_MAIN_THREAD = """
import sys, threading, tensorgen, tensorgen_server

def work():
    threading.main_thread().join()
    for client in clients + [tensorgen_server.LocalClient(threads=2)]:
        sampler = tensorgen.Sampler(client, 200_000, seed=1)
        print(client.uniform(2**22, seed=1).size, list(sampler) == client.randperm(200_000, seed=1).tolist())

clients = [tensorgen_server.LocalClient(threads=2), tensorgen.Client(sys.argv[1])]
clients[0].uniform(2**22)
threading.Thread(target=work).start()
"""

WITHOUT_THE_PRIVATE_NAME = """
import os, sys
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "1"
import grpc._cython.cygrpc
del grpc._cython.cygrpc.is_fork_support_enabled
import tensorgen

client = tensorgen.Client(sys.argv[1])
client.devices()
if child := os.fork():
    os.waitpid(child, 0)
print(client.linspace(0, 1, 3), flush=True)
os._exit(0)
"""


def run_script(tmp_path, source, *arguments, env=None):
    (tmp_path / "script.py").write_text(source)
    return run(sys.executable, tmp_path / "script.py", *arguments, env=env).stdout.splitlines()


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
@pytest.mark.parametrize("is_remote", [True, False])
def test_a_used_client_works_in_workers_and_still_in_the_parent(server, tmp_path, method, is_remote):
    lines = run_script(tmp_path, IN_WORKERS.format(first_import=""), server.address * is_remote, method)
    assert lines == ["(True, (3,))"] * 3


def test_a_fork_amid_open_calls_harms_neither_side(server, tmp_path):
    assert run_script(tmp_path, WHILE_IN_USE, server.address) == ["True True"]


def test_forks_neither_fail_a_long_call_nor_keep_it_from_ending(tmp_path):
    device = ScriptedDevice()
    with Server(backends="cpu", devices=[device]) as server:
        device.idle_steps = 300
        assert run_script(tmp_path, AMID_A_SILENT_CALL, server.address) == ["True True"]


@pytest.mark.parametrize("is_remote", [True, False])
def test_a_child_can_use_a_generator_that_another_thread_was_using(server, tmp_path, is_remote):
    assert run_script(tmp_path, AMID_A_GENERATOR, server.address * is_remote) == ["3"] * 10


@pytest.mark.parametrize("backend", ["opencl", "cuda"])
def test_a_child_is_told_that_it_cannot_have_its_parents_accelerator(local, tmp_path, backend):
    assert run_script(tmp_path, AFTER_AN_ACCELERATOR, require(local, backend)) == ["True 3", "True 3", "0 3"]


def test_a_child_releases_none_of_its_parents_opencl_objects(local, tmp_path):
    require(local, "opencl")
    pocl = [device.name for device in local.devices() if "Portable Computing Language" in device.description]
    if not pocl:
        pytest.skip("only PoCL is known to count queues and buffers among a context's references")
    assert run_script(tmp_path, DROPPED_IN_A_CHILD, pocl[0]) == ["child keeps", "parent releases"]


def test_streams_that_are_read_slowly_take_bounded_memory(server, tmp_path):
    (mebibytes,) = run_script(tmp_path, MANY_STREAMS, server.address)
    assert float(mebibytes) < 17


@pytest.mark.slow
def test_a_fork_never_meets_grpc_shutting_down(server, tmp_path):
    assert run_script(tmp_path, STRAIGHT_AFTER_A_CALL, server.address) == ["done"]


def test_without_fork_support_a_worker_gets_an_error_and_does_not_hang(server, tmp_path):
    script = IN_WORKERS.format(first_import="import grpc")
    lines = run_script(tmp_path, script, server.address, "fork", env={"GRPC_ENABLE_FORK_SUPPORT": "0"})
    assert len(lines) == 3
    assert all("GRPC_ENABLE_FORK_SUPPORT=1" in line for line in lines)


@pytest.mark.frameworks
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_data_loader_with_workers_resumes(server, tmp_path, method):
    assert run_script(tmp_path, IN_A_DATA_LOADER, server.address, method) == ["True"]


@pytest.mark.frameworks
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pass_that_has_begun_goes_on_in_a_worker(tmp_path, method):
    assert run_script(tmp_path, A_PASS_IN_A_DATASET, method) == ["True 200000"]


def test_a_proxy_variable_is_ignored_for_loopback(server, tmp_path):
    script = "import sys, tensorgen\nfor t in sys.argv[1:]: print(tensorgen.Client(t, timeout=30).linspace(0, 1, 3))"
    with socket.create_server(("127.0.0.1", 0)) as silent_proxy:
        url = f"http://127.0.0.1:{silent_proxy.getsockname()[1]}"
        env = {"http_proxy": url, "https_proxy": url, "grpc_proxy": url, "no_proxy": "", "no_grpc_proxy": ""}
        assert (
            run_script(tmp_path, script, server.address, f"localhost:{server.port}", env=env) == ["[0.  0.5 1. ]"] * 2
        )


def test_a_thread_may_outlive_the_main_one(server, tmp_path):
    assert run_script(tmp_path, AFTER_THE_MAIN_THREAD, server.address) == ["4194304 True"] * 3


def test_grpcios_private_name_may_go_missing(server, tmp_path):
    assert run_script(tmp_path, WITHOUT_THE_PRIVATE_NAME, server.address) == ["[0.  0.5 1. ]"] * 2
