"""With this folder on PYTHONPATH, every process of an instance sends again whatever it does not know the outcome of."""

import sys
from importlib.machinery import PathFinder, SourceFileLoader


class Swapping(SourceFileLoader):
    def exec_module(self, rule):
        super().exec_module(rule)
        rule._recover = lambda facts: rule.Send()


class Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name != "recovery.engine.reconcile.rule":
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = Swapping(name, spec.origin)
        return spec


sys.meta_path.insert(0, Finder)
