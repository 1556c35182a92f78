"""A container's CPU quota, as each version of control groups states it."""

import pytest

from cnndsl import cores

V1, V2 = "3:memory:/a\n2:cpu,cpuacct:/docker/abc\n", "0::/pods/one\n"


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
def test_the_tightest_quota_counts(tmp_path, monkeypatch, membership, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores, "Path", lambda _: tmp_path)
    assert cores.usable_cores.__wrapped__() == expected
