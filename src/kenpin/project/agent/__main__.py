"""Started as a script by the Python of the user's dbt. Serves kenpin until it hangs up."""

import gc
import importlib
import importlib.util
import os
import sys
from pathlib import Path

# The user's Python may hold another version of kenpin.
_PACKAGE = "kenpin_agent"


def _serve() -> None:
    folder = Path(__file__).parent
    # This file's neighbours must not hide anybody's modules.
    sys.path[:] = [path for path in sys.path if Path(path).resolve() != folder.resolve()]
    gc.set_threshold(500_000)
    # Whatever dbt or a Python model prints or reads must stay off the channel.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    spec = importlib.util.spec_from_file_location(_PACKAGE, folder / "__init__.py")
    assert spec
    assert spec.loader
    sys.modules[_PACKAGE] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    channel = importlib.import_module(f"{_PACKAGE}.channel")
    channel.serve(incoming, outgoing, lambda name: importlib.import_module(name, _PACKAGE))


if __name__ == "__main__":
    _serve()
