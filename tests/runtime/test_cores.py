"""A container's CPU quota and memory, as each version of control groups states them."""

import pytest

from cnndsl import cgroups, cores, memory

V1, V2 = "3:memory:/a\n2:cpu,cpuacct:/docker/abc\n", "0::/pods/one\n"


@pytest.fixture(autouse=True)
def groups(tmp_path, monkeypatch, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cgroups, "ROOT", tmp_path)


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "5000 100000\n"}, 1),
        (V2, {"pods/one/cpu.max": "800000 100000\n", "pods/cpu.max": "250000 100000\n"}, 3),
        # Inside a container, its own group is mounted as the root.
        (V1, {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        (V2, {}, 64),
        (None, {}, 64),
    ],
)
def test_the_tightest_quota_counts(monkeypatch, expected):
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert cores.usable_cores.__wrapped__() == expected


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"memory.max": "5000\n"}, 5000),
        (V2, {"pods/one/memory.max": "max\n", "pods/memory.max": "7000\n"}, 7000),
        (V1, {"memory/memory.limit_in_bytes": "6000\n"}, 6000),
        (V1, {"memory/a/memory.limit_in_bytes": "9223372036854771712\n"}, 10000),
        (None, {}, 10000),
    ],
)
def test_the_tightest_cap_on_memory_counts(monkeypatch, expected):
    monkeypatch.setattr(memory.os, "sysconf", lambda _: 100)
    assert memory._installed_bytes.__wrapped__() == expected
