"""Intel's GPUs."""

from .vendor import Vendor

VENDOR = Vendor(
    device="xpu",
    builds=lambda facts: bool(facts.get("xpu")) or "xpu" in facts["__version__"],
    triton_distributions=("triton-xpu", "pytorch-triton-xpu"),
    stages={"spv": "spv", "zebin": "binary"},
    driver_property="driver_version",
)
