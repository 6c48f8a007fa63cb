"""The usual name of a CPU, such as Zen 5. A virtual machine often calls itself only "AMD EPYC"."""

from typing import NamedTuple


class Design(NamedTuple):
    """The numbers by which CPUID tells one design of core from the others."""

    name: str
    vendor: str
    family: int
    models: range | tuple[int, ...]
    steppings: range = range(16)


AMD = "AuthenticAMD"
INTEL = "GenuineIntel"
DESIGNS = (
    Design("Zen 2", AMD, 23, range(0x30, 0xB0)),
    Design("Zen 3", AMD, 25, (*range(0x10), *range(0x20, 0x60))),
    Design("Zen 4", AMD, 25, (*range(0x10, 0x20), *range(0x60, 0xB0))),
    Design("Zen 5", AMD, 26, (*range(0x50), *range(0x60, 0x80))),
    Design("Skylake", INTEL, 6, (85,), steppings=range(5)),
    Design("Cascade Lake", INTEL, 6, (85,), steppings=range(5, 8)),
    Design("Ice Lake", INTEL, 6, (106, 108)),
    Design("Sapphire Rapids", INTEL, 6, (143,)),
    Design("Granite Rapids", INTEL, 6, (173,)),
    Design("Emerald Rapids", INTEL, 6, (207,)),
)


def usual_name(cpuinfo: dict[str, str]) -> str | None:
    """From the fields of /proc/cpuinfo. `None` for a CPU that `DESIGNS` does not list."""
    numbers = [cpuinfo.get(key, "") for key in ("cpu family", "model", "stepping")]
    if not all(number.isdigit() for number in numbers):
        return None
    family, model, stepping = map(int, numbers)
    for design in DESIGNS:
        is_same_family = design.vendor == cpuinfo.get("vendor_id") and design.family == family
        if is_same_family and model in design.models and stepping in design.steppings:
            return design.name
    return None
