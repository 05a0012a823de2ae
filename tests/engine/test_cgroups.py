"""Limits are read from files that are laid out as each kind of host lays them out."""

import math
import os

import pytest

from nearkin.cgroups import cpu_limit, usable_memory

MIB = 2**20
MACHINE = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
V2 = "30 25 0:26 / {0} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = """36 27 0:32 / {0} rw - tmpfs tmpfs rw,mode=755
37 36 0:33 ROOT {0}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
38 36 0:34 ROOT {0}/cpuset rw - cgroup cgroup rw,cpuset
40 36 0:36 ROOT {0}/memory rw - cgroup cgroup rw,memory
46 36 0:42 / {0}/unified rw - cgroup2 cgroup2 rw"""
IN_V1 = "4:memory:/docker/ab\n3:cpuset:/\n1:cpu,cpuacct:/docker/ab\n0::/"


def v1_files(group, quota, memory):
    return {
        f"cpu,cpuacct/{group}/cpu.cfs_quota_us": quota,
        f"cpu,cpuacct/{group}/cpu.cfs_period_us": 50_000,
        f"memory/{group}/memory.limit_in_bytes": memory,
    }


HOSTS = {
    "v2 with no limit": (V2, "0::/", {"cpu.max": "max 100000", "memory.max": "max"}, math.inf, 0),
    "v2 in a namespace": (V2, "0::/", {"cpu.max": "250000 100000", "memory.max": 9 * MIB}, 2.5, 9),
    "v2 in a service of a limited slice": (
        V2,
        "0::/app.slice/a:b.service",
        {
            "app.slice/cpu.max": "200000 100000",
            "app.slice/memory.max": 9 * MIB,
            "app.slice/a:b.service/cpu.max": "400000 100000",
            "app.slice/a:b.service/memory.max": "max",
            "app.slice/a:b.service/memory.high": 7 * MIB,
            "other.slice/memory.max": MIB,
        },
        2,
        7,
    ),
    "v1 on the host": (
        V1.replace("ROOT", "/"),
        IN_V1,
        v1_files(".", -1, 2**63 - 4096) | v1_files("docker/ab", 150_000, 5 * MIB),
        3,
        5,
    ),
    "v1 in Docker": (V1.replace("ROOT", "/docker/ab"), IN_V1, v1_files(".", 25_000, MIB), 0.5, 1),
    "v1 with no limit": (V1.replace("ROOT", "/"), IN_V1, v1_files(".", -1, 2**63), math.inf, 0),
}


@pytest.mark.parametrize(("mounts", "groups", "files", "cores", "mib"), HOSTS.values(), ids=HOSTS)
def test_the_least_limit_of_the_group_and_its_ancestors(
    tmp_path, mounts, groups, files, cores, mib
):
    (tmp_path / "mountinfo").write_text(mounts.format(tmp_path / "fs") + "\n")
    (tmp_path / "cgroup").write_text(f"{groups}\n")
    for name, text in files.items():
        (path := tmp_path / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    assert (cpu_limit(tmp_path), usable_memory(tmp_path)) == (cores, mib * MIB or MACHINE)


def test_a_system_without_cgroups(tmp_path):
    assert (cpu_limit(tmp_path), usable_memory(tmp_path)) == (math.inf, MACHINE)
