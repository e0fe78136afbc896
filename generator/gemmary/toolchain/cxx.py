"""The host's C++ compiler, which preprocesses for nvcc and compiles for the emulator."""

import os
import shlex
import shutil
from pathlib import Path

from gemmary.errors import BuildError


def host_compiler(user: str) -> list[str]:
    """The command in CXX, or else g++, with its program's full path. `user` is who needs it."""
    wanted = os.environ.get("CXX", "").strip() or "g++"
    try:
        # A path may hold spaces without being quoted.
        program, *arguments = [wanted] if shutil.which(wanted) else shlex.split(wanted)
    except ValueError as error:
        raise BuildError(f"CXX is {wanted!r}, which is not a command: {error}.") from None
    if (path := shutil.which(program)) is None:
        raise BuildError(
            f"{user} needs {program}, which is not on PATH. "
            "Install g++ (`apt install g++`), or set CXX to a g++ or clang++."
        )
    # Compilers run in another folder. Links stay, since ccache and clang go by their name.
    return [str(Path(path).absolute()), *arguments]
