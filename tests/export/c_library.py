"""An exported C library, compiled strictly, and called through what its header declares."""

import ctypes
import re
import subprocess

from gemmary.export.c.library import c_files
from gemmary.output import write_exported

STRICT = ["-pedantic", "-Wall", "-Wextra", "-Werror"]
_NUMBERS = {"float": ctypes.c_float, "double": ctypes.c_double}
_NUMBERS |= {
    f"{u}int{n}_t": getattr(ctypes, f"c_{u}int{n}") for u in ("", "u") for n in (8, 16, 32, 64)
}


def export(source, rows, folder, name="kernels"):
    """Returns what the export said."""
    said = []
    write_exported(folder, c_files(source, rows, name, said.append))
    return said


class CLibrary:
    """Any overflow in it, or other undefined behaviour, ends the process."""

    def __init__(self, folder, flags=("-fsanitize=undefined", "-fno-sanitize-recover=all")):
        ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
        command = ["gcc", "-std=c99", *STRICT, *flags, "-shared", "-fPIC", "kernels.c"]
        subprocess.run([*command, "-o", "kernels.so"], cwd=folder, check=True)
        self.functions, self.handle = ctypes.CDLL(folder / "kernels.so"), ctypes.c_void_p()
        self.functions.kernels_last_error.restype = ctypes.c_char_p
        self._types = dict(_NUMBERS)
        header = re.sub(r"//.*", "", (folder / "kernels.h").read_text())
        for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", header, re.DOTALL):
            fields = [field for line in body.split(";")[:-1] for field in self._fields(line)]
            self._types[name] = type(name, (ctypes.Structure,), {"_fields_": fields})

    def _fields(self, declaration):
        kind, names = declaration.replace("const ", "").split(maxsplit=1)
        kind = ctypes.c_void_p if kind.endswith("*") else self._types[kind]
        return [(x.removesuffix("[2]"), kind * 2 if "[" in x else kind) for x in names.split(", ")]

    @property
    def last_error(self):
        return self.functions.kernels_last_error().decode()

    def create(self):
        return self.functions.kernels_create(ctypes.byref(self.handle))

    def workspace_size(self, name, members):
        """The status, and the size."""
        arguments, size = self._types[f"{name}_arguments"](**members), ctypes.c_size_t()
        function = self.functions[f"{name}_workspace_size"]
        return function(self.handle, ctypes.byref(arguments), ctypes.byref(size)), size.value

    def call(self, name, members, workspace=0, size=0, stream=0):
        arguments = self._types[f"{name}_arguments"](**members)
        rest = ctypes.c_void_p(workspace), ctypes.c_size_t(size), ctypes.c_void_p(stream)
        return self.functions[name](self.handle, ctypes.byref(arguments), *rest)
