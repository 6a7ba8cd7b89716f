from types import SimpleNamespace

import psutil
import pytest

from geoaft.errors import InputError
from geoaft.models import memory

GIB = 2**30
V1, UNLIMITED = "5:cpu,cpuacct:/\n4:memory:/docker/a\n0::/\n", 2**63 - 4096
CASES = {
    "v2 container": ("0::/\n", {"memory.max": 2 * GIB}, 2),
    "v2 job's step": ("0::/job/step\n", {"job/memory.max": GIB, "job/step/memory.max": "max"}, 1),
    "v2 unlimited": ("0::/a\n", {"a/memory.max": "max", "b/memory.max": GIB}, 8),
    "v1 container": (V1, {"memory/memory.limit_in_bytes": 3 * GIB}, 3),
    "v1 unlimited": (V1, {"memory/docker/a/memory.limit_in_bytes": UNLIMITED}, 8),
    "not Linux": (None, {}, 8),
}


@pytest.mark.parametrize(("memberships", "limits", "gib"), CASES.values(), ids=CASES)
def test_the_least_of_the_machines_memory_and_the_cgroups_limits_holds(
    tmp_path, monkeypatch, memberships, limits, gib
):
    for name, content in (limits | ({"cgroup": memberships} if memberships else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=8 * GIB))
    memory.refuse_unless_it_fits(gib * GIB, "it", "cpu")
    holder = "machine" if gib == 8 else "container or job"
    with pytest.raises(InputError, match=f"this {holder} has {gib}.0;"):
        memory.refuse_unless_it_fits(gib * GIB + 1, "it", "cpu")
