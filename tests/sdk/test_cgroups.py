"""Limits come from the process's own control groups, laid out here as the kernel shows them."""

import pytest

from tensorgen.arrays.memory import available_memory, memory_limit
from tensorgen_server.cores import usable_cores

MB = 10**6
V2 = "30 25 0:26 {root} {at} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = "31 25 0:27 {root} {at}/{name} rw - cgroup cgroup rw,{name}"
JOB = "slurm/uid_1000/job_7"


def lay_out(folder, memberships, mounts, files):
    mountinfo = ["1 0 8:1 / / rw - ext4 /dev/sda1 rw"]
    mountinfo += [line.format(at=folder / "cgroup", root=root, name=name) for line, root, name in mounts]
    everything = {
        "proc/self/cgroup": memberships,
        "proc/self/mountinfo": "\n".join(mountinfo),
        "proc/meminfo": "MemTotal: 9000000 kB\nMemAvailable: 1000000 kB\nSwapFree: 0 kB",
    } | {f"cgroup/{name}": text for name, text in files.items()}
    for name, text in everything.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    return folder / "proc"


@pytest.mark.parametrize(
    ("memberships", "mounts", "files", "cores", "limit", "free"),
    [
        pytest.param(
            "0::/",
            [(V2, "/", "")],
            {
                "cpu.max": "150000 100000",
                "memory.max": 500 * MB,
                "memory.current": 400 * MB,
                "memory.stat": f"anon 1\nfile 9\nactive_file {30 * MB}\ninactive_file {70 * MB}",
            },
            2,
            500 * MB,
            200 * MB,
            id="v2 container, whose page cache counts as free",
        ),
        pytest.param(
            "0::/system.slice/a:b.service",
            [(V2, "/", "")],
            {
                "system.slice/cpu.max": "300000 100000",
                "system.slice/memory.max": 900 * MB,
                "system.slice/memory.current": 850 * MB,
                "system.slice/a:b.service/cpu.max": "max 100000",
                "system.slice/a:b.service/memory.max": 300 * MB,
                "system.slice/a:b.service/memory.current": 10 * MB,
                "user.slice/memory.max": 1,
            },
            3,
            300 * MB,
            50 * MB,
            id="v2 under systemd, where the slice is fuller than the unit",
        ),
        pytest.param(
            f"4:memory:/{JOB}/step_0\n2:cpu,cpuacct:/{JOB}/step_0\n1:name=systemd:/other\n0::/other",
            [(V1, "/", "memory"), (V1, "/", "cpu,cpuacct"), (V2, "/", "")],
            {
                "memory/memory.limit_in_bytes": 2**63 - 4096,
                f"memory/{JOB}/memory.limit_in_bytes": 700 * MB,
                f"memory/{JOB}/memory.usage_in_bytes": 600 * MB,
                f"memory/{JOB}/memory.stat": f"inactive_file 5\ntotal_inactive_file {100 * MB}",
                f"memory/{JOB}/step_0/memory.limit_in_bytes": 2**63 - 4096,
                f"cpu,cpuacct/{JOB}/cpu.cfs_quota_us": 400_000,
                f"cpu,cpuacct/{JOB}/cpu.cfs_period_us": 100_000,
                f"cpu,cpuacct/{JOB}/step_0/cpu.cfs_quota_us": -1,
                f"cpu,cpuacct/{JOB}/step_0/cpu.cfs_period_us": 100_000,
            },
            4,
            700 * MB,
            200 * MB,
            id="v1 under Slurm",
        ),
        pytest.param(
            "4:memory:/docker/abc\n2:cpu:/docker/abc",
            [(V1, "/docker/abc", "memory"), (V1, "/docker/abc", "cpu")],
            {
                "memory/memory.limit_in_bytes": 7 * MB,
                "memory/memory.usage_in_bytes": 8 * MB,
                "cpu/cpu.cfs_quota_us": 50_000,
                "cpu/cpu.cfs_period_us": 100_000,
            },
            1,
            7 * MB,
            0,
            id="v1 container that sees only its own group",
        ),
        pytest.param("0::/a", [(V2, "/", "")], {"a/memory.max": "max"}, 64, None, 1024 * MB, id="no limit"),
        pytest.param("0::/", [], {}, 64, None, 1024 * MB, id="no control groups"),
    ],
)
def test_limits_and_free_memory(tmp_path, monkeypatch, memberships, mounts, files, cores, limit, free):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    machine = memory_limit(tmp_path / "absent")
    proc = lay_out(tmp_path, memberships, mounts, files)
    assert (usable_cores(proc), memory_limit(proc), available_memory(proc)) == (cores, limit or machine, free)
