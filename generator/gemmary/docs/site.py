"""A whole site that holds nothing but the reference."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mkdocs.commands import build, serve
from mkdocs.config import load_config

from gemmary.errors import BuildError

_MARKER = ".gemmary-site"


def build_site(
    manifests: Sequence[Path], targets: Sequence[str], bundle: Path | None, out: Path
) -> None:
    try:
        # MkDocs empties the folder first.
        if out.exists() and any(out.iterdir()) and not (out / _MARKER).exists():
            raise BuildError(f"{out} holds files that gemmary did not write. Choose another --out.")
        out.mkdir(parents=True, exist_ok=True)
        (out / _MARKER).touch()
        with _settings(manifests, targets, bundle) as file:
            build.build(load_config(file, site_dir=str(out.resolve()), use_directory_urls=False))
    except OSError as error:
        raise BuildError(f"Cannot write {error.filename or out}: {error.strerror}.") from None


def serve_site(manifests: Sequence[Path], targets: Sequence[str], bundle: Path | None) -> None:
    with _settings(manifests, targets, bundle) as file:
        serve.serve(file)


@contextmanager
def _settings(
    manifests: Sequence[Path], targets: Sequence[str], bundle: Path | None
) -> Iterator[str]:
    options = {
        "manifests": [str(path.resolve()) for path in manifests],
        "arch": list(targets),
        "bundle": bundle and str(bundle.resolve()),
        "folder": "",
    }
    settings = {
        "site_name": "gemmary reference",
        "theme": {"name": "material", "font": False, "features": ["navigation.indexes"]},
        "plugins": ["search", {"gemmary": options}],
    }
    with tempfile.TemporaryDirectory(prefix="gemmary-") as folder:
        Path(folder, "docs").mkdir()
        file = Path(folder, "mkdocs.yml")
        file.write_text(json.dumps(settings, ensure_ascii=False), encoding="utf-8")
        yield str(file)
