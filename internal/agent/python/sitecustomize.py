"""Runs the sitecustomize that this file hides, if there is one, and then starts the hook of Trainyard's agent.

The agent puts this folder on PYTHONPATH. Scripts often replace that variable, so it also makes the folder Python's user
base, where a .pth file brings it back. Every Python of the container imports this file, so any version has to parse it.
"""

import os
import site
import sys

_folder = os.path.dirname(__file__)

if os.environ.get("PYTHONUSERBASE") == _folder:
    # The real user site takes the stand-in's place on the path, which is ahead of the system's packages.
    _stand_in = site.USER_SITE or ""
    _position = sys.path.index(_stand_in) if _stand_in in sys.path else len(sys.path)
    _system = sys.path[_position + 1 :]
    del os.environ["PYTHONUSERBASE"], sys.path[_position:]
    site.USER_BASE = site.USER_SITE = None
    site.addusersitepackages(None)
    sys.path += _system
    # This process's children, such as a launcher's workers, now have only PYTHONPATH to go by.
    _entries = os.environ.get("PYTHONPATH", "")
    if _folder not in _entries.split(os.pathsep):
        os.environ["PYTHONPATH"] = _folder + (os.pathsep + _entries if _entries else "")

if _folder in sys.path and sys.version_info >= (3, 5):
    from importlib.machinery import PathFinder

    _supported = sys.version_info >= (3, 7)
    if _supported:
        import trainyard_agent

    # The agent makes that folder for a job with restart.standby.
    _has_standby = sys.version_info >= (3, 8) and os.access(os.path.join(os.path.dirname(_folder), "standby"), os.W_OK)
    _order = os.environ.pop("TRAININGJOB_STANDBY", "")
    if _order:
        import trainyard_standby
    elif _has_standby:
        import trainyard_handover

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
        _recorder = trainyard_handover.begin() if _has_standby and not _order else None
        if _supported:
            trainyard_agent.install()
            if _order:
                _recorder = trainyard_standby.stand_by(_order)
            trainyard_agent.announce()
        if _recorder:
            _recorder.start()
