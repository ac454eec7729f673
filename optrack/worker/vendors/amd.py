"""AMD's GPUs, which torch also calls `cuda`."""

from .vendor import Vendor

VENDOR = Vendor(
    device="cuda",
    builds=lambda facts: bool(facts.get("hip")),
    triton_distributions=("triton-rocm", "pytorch-triton-rocm"),
    stages={"amdgcn": "amdgcn", "hsaco": "binary"},
    probe=lambda torch: {"runtime": torch.version.hip, "rocm": True},
)
