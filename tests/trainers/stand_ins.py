"""Empty stand-ins for packages that MindFormers imports but that its loaders do not use."""

import importlib.machinery
import sys
import types

# The PyNative trainer imports this for its devices, and PyPI lacks it.
UNPUBLISHED = ["hyper_parallel"]


class _AnyClass(type):
    def __getattr__(cls, name):
        return _anything(name)


def _anything(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return _AnyClass(name, (), {"__init__": lambda *_, **__: None, "__call__": lambda _, given=None: given})


class _Finder:
    def __init__(self, packages):
        self._packages = packages

    def find_spec(self, name, _path=None, _target=None):
        is_ours = name.partition(".")[0] in self._packages
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if is_ours else None

    def create_module(self, spec):
        module = types.ModuleType(spec.name)
        module.__getattr__ = _anything
        return module

    def exec_module(self, _module):
        pass


def stand_in_for(packages):
    sys.meta_path.insert(0, _Finder(packages))
