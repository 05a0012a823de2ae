"""The registry. Each module of this package is one method, and names its class METHOD."""

from importlib import import_module
from pkgutil import iter_modules

from nearkin.quantize.quantizer import Quantizer

_MODULES = [import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__)]
METHODS: dict[str, type[Quantizer]] = {module.METHOD.name: module.METHOD for module in _MODULES}
