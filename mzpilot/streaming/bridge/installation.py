"""Finding the Instrument API that Tune has installed. The .NET runtime must be loaded first."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from mzpilot.errors import UserError

_TRIBRID_KEY = r"SOFTWARE\Thermo Instruments\TNG"
_TRIBRID_FACTORY = "Thermo.TNG.Factory.dll"
_TRIBRID_CONTAINER = "Thermo.Interfaces.FusionAccess_V1.IFusionInstrumentAccessContainer"
_EXPLORIS_KEY = r"SOFTWARE\Thermo Exploris"
_EXACTIVE_KEY = r"SOFTWARE\Finnigan\Xcalibur\Devices\Thermo Exactive"


@dataclass(frozen=True)
class Installation:
    family: str
    assembly: str  # a file, or for Exploris perhaps the name of a shared assembly
    class_name: str

    def create_container(self) -> Any:
        from System import Array, Type
        from System.Reflection import Assembly

        if self.family == "exactive" and sys.platform == "win32" and sys.maxsize > 2**32:
            raise UserError(
                "The Exactive API is 32-bit. Install the bridge in a 32-bit Python, and run that."
            )
        path = Path(self.assembly)
        assembly = Assembly.LoadFrom(str(path)) if path.is_file() else Assembly.Load(self.assembly)
        if self.family != "tribrid":
            container = assembly.CreateInstance(self.class_name)
            if container is None:
                raise UserError(
                    f"{self.assembly} has no class {self.class_name}. Repair Tune's installation."
                )
            return container
        # The newest of Fusion.API-1.0 and -2.0 comes first.
        for file in sorted(path.parent.glob("Fusion.API-*.dll"), reverse=True):
            if interface := Assembly.LoadFrom(str(file)).GetType(self.class_name):
                factory = assembly.GetType("Thermo.TNG.Factory.Factory`1", True)
                create = factory.MakeGenericType(Array[Type]([interface])).GetMethod("Create")
                # As C# would call Create(): parameters are optional, or a `params` array.
                omitted = [
                    Type.Missing
                    if one.IsOptional
                    else Array.CreateInstance(one.ParameterType.GetElementType(), 0)
                    for one in create.GetParameters()
                ]
                return create.Invoke(None, omitted)
        raise UserError(f"{path.parent} lacks Fusion.API-*.dll. Copy the one for your Tune version there.")


def _registry_values(key_name: str, value_name: str, depth: int = 0) -> list[str]:
    """The value in the 64-bit and the 32-bit view, under this key and `depth` levels of keys below it."""
    from Microsoft.Win32 import RegistryHive, RegistryKey, RegistryView

    found = []
    for view in (RegistryView.Registry64, RegistryView.Registry32):
        if key := RegistryKey.OpenBaseKey(RegistryHive.LocalMachine, view).OpenSubKey(key_name):
            found.append(key.GetValue(value_name))
            for child in key.GetSubKeyNames() if depth else ():
                found += _registry_values(f"{key_name}\\{child}", value_name, depth - 1)
    return [value for value in found if value and isinstance(value, str)]


def _first_file(name: str, folders: list[str | Path | None]) -> Path | None:
    return next((path for folder in folders if folder and (path := Path(folder, name)).is_file()), None)


def _tribrid(assemblies: Path | None) -> Installation | None:
    factory = _first_file(_TRIBRID_FACTORY, [assemblies, *_registry_values(_TRIBRID_KEY, "ProgramPath", 2)])
    return Installation("tribrid", str(factory), _TRIBRID_CONTAINER) if factory else None


def _exploris(assemblies: Path | None) -> Installation | None:
    usual = Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"), "Thermo", "Exploris")
    listing = _first_file("DataSystem.xml", [assemblies, *_registry_values(_EXPLORIS_KEY, "data"), usual])
    if not listing:
        return None
    try:
        root = ElementTree.parse(listing).getroot()
    except (OSError, ElementTree.ParseError) as error:
        raise UserError(f"Cannot read {listing}: {error}. Repair Tune's installation.") from None
    file, name = (root.findtext(tag, "").strip() for tag in ("ApiFileName", "ApiClassName"))
    return Installation("exploris", file, name) if file and name else None


def _exactive(assemblies: Path | None) -> Installation | None:
    files, names = (
        _registry_values(_EXACTIVE_KEY, f"Api{part}Name_Clr2_32_V1") for part in ("File", "Class")
    )
    return Installation("exactive", files[0], names[0]) if files and names else None


FAMILIES: dict[str, Callable[[Path | None], Installation | None]] = {
    "tribrid": _tribrid,
    "exploris": _exploris,
    "exactive": _exactive,
}


def parse_family(text: str) -> str | None:
    """None for `auto`."""
    family = text.strip().lower().replace("qexactive", "exactive")
    if family != "auto" and family not in FAMILIES:
        raise UserError(f"The bridge knows no instrument {text!r}. Choose auto, {', '.join(FAMILIES)}.")
    return None if family == "auto" else family


def find_installation(family: str | None, assemblies: Path | None) -> Installation:
    found = [one for name in ([family] if family else FAMILIES) if (one := FAMILIES[name](assemblies))]
    if not found:
        raise UserError(
            f"Found no Thermo Instrument API{f' for {family}' if family else ''} on this PC. Run the bridge "
            f"beside Tune. For a Tribrid, give --assemblies the folder of {_TRIBRID_FACTORY}."
        )
    if len(found) > 1:
        families = " and ".join(one.family for one in found)
        raise UserError(f"This PC has the APIs for {families}. Choose one with --instrument.")
    return found[0]
