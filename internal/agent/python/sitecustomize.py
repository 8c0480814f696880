"""Runs the sitecustomize that this file hides, if there is one, and then starts the hook of Trainyard's agent.

Every Python of the container imports this file, so it has to be harmless in any version.
"""

import os
import sys

_folder = os.path.dirname(__file__)  # noqa: PTH120
if _folder in sys.path and sys.version_info >= (3, 5):
    from importlib.machinery import PathFinder

    _supported = sys.version_info >= (3, 7)
    if _supported:
        import trainyard_agent

    # A sitecustomize that is earlier on the path has run already, and is what has imported this one.
    _done = sys.path[: sys.path.index(_folder)]
    # The program gets the path that it would have had.
    sys.path[:] = [entry for entry in sys.path if entry != _folder]
    try:
        _hidden = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry not in _done])
        if _hidden and _hidden.loader:
            from importlib.util import module_from_spec

            sys.modules[_hidden.name] = module_from_spec(_hidden)
            _hidden.loader.exec_module(sys.modules[_hidden.name])
    finally:
        if _supported:
            trainyard_agent.start()
