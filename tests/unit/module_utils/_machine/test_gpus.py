import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Unavailable
from ansible_collections.jobyard.core.plugins.module_utils._machine import gpus

TWO = "GPU 0: NVIDIA A100 (PCIe) (UUID: GPU-aa11)\nGPU 1: NVIDIA T400 (UUID: GPU-ab22)\n"
MIG = "  MIG 1g.5gb      Device  0: (UUID: MIG-cc33)\n"
BROKEN = "Unable to determine the device handle for gpu 0000:3B:00.0: Unknown Error\n"


def listed(tmp_path, text, exit_code=0):
    (tmp_path / "text").write_text(text)
    (tmp_path / "smi").write_text(f"#!/bin/sh\n/bin/cat {tmp_path}/text; exit {exit_code}\n")
    (tmp_path / "smi").chmod(0o755)
    return gpus.listed(str(tmp_path / "smi"), {})


@pytest.mark.parametrize(
    ("text", "exit_code", "names"),
    [
        (TWO, 0, ["0", "1"]),
        (TWO + "WARNING: infoROM is corrupted at gpu 0000:3B:00.0\n", 14, ["0", "1"]),
        (TWO + MIG, 0, ["GPU-aa11"]),
        (BROKEN + TWO.splitlines(keepends=True)[1], 0, ["GPU-ab22"]),
        (TWO + BROKEN, 255, ["GPU-aa11", "GPU-ab22"]),
    ],
)
def test_numbers_are_used_only_where_cuda_counts_alike(tmp_path, text, exit_code, names):
    assert [gpu["cuda_name"] for gpu in listed(tmp_path, text, exit_code)] == names


@pytest.mark.parametrize(
    ("value", "indices"),
    [
        ("1,0", [0, 1]),
        ("0, 1", [0, 1]),
        ("1,-1,0", [1]),
        ("2,0", []),
        ("", []),
        ("NoDevFiles", []),
        ("GPU-ab", [1]),
        ("GPU-a", []),
        ("MIG-cc33", []),
    ],
)
def test_what_cuda_visible_devices_leaves(tmp_path, value, indices):
    variables = {"CUDA_VISIBLE_DEVICES": value, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    assert [gpu["index"] for gpu in gpus.visible(listed(tmp_path, TWO), variables)] == indices


def test_who_computes():
    answer = (
        "GPU-aa11, 12, /usr/libexec/gnome-remote-desktop-daemon\n"
        "GPU-ab22, 34, /opt/my env/bin/python --out=/a,b\n"
        "GPU-ab22, 35, nvidia-cuda-mps-server\n"
        "GPU-ac33, [N/A], [Not Found]\n"
    )
    assert gpus.computing_in(0, answer) == {"GPU-ab22": ("34", "python"), "GPU-ac33": ("[N/A]", "[Not Found]")}


def test_a_failed_query_is_no_sign_of_free_gpus():
    with pytest.raises(Unavailable, match=r"nvidia-smi fails \(Unable to determine"):
        gpus.computing_in(255, BROKEN)
