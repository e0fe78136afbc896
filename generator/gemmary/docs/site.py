"""A whole site that holds nothing but the reference."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mkdocs.commands import build, serve
from mkdocs.config import load_config

from gemmary.errors import BuildError

_MARKER = ".gemmary-site"


def build_site(options: Mapping[str, object], out: Path) -> None:
    """`options` are the plugin's. MkDocs would empty `out`, so the site is built beside it."""
    listing = out / _MARKER
    try:
        if out.exists() and any(out.iterdir()) and not listing.exists():
            raise BuildError(f"{out} holds files that gemmary did not write. Choose another --out.")
        out.mkdir(parents=True, exist_ok=True)
        listing.touch()
        with _settings(options) as file, tempfile.TemporaryDirectory(dir=out, prefix=".") as draft:
            build.build(
                load_config(file, site_dir=str(Path(draft).resolve()), use_directory_urls=False)
            )
            made = {path.relative_to(draft) for path in Path(draft).rglob("*") if path.is_file()}
            for stale in set(map(Path, listing.read_text(encoding="utf-8").splitlines())) - made:
                if ".." not in stale.parts and not stale.is_absolute():
                    (out / stale).unlink(missing_ok=True)
            listing.write_text("".join(f"{path}\n" for path in sorted(made)), encoding="utf-8")
            for path in made:
                (out / path).parent.mkdir(parents=True, exist_ok=True)
                (draft / path).replace(out / path)
    except OSError as error:
        raise BuildError(f"Cannot write {error.filename or out}: {error.strerror}.") from None


def serve_site(options: Mapping[str, object], port: int) -> None:
    with _settings(options) as file:
        serve.serve(file, dev_addr=f"127.0.0.1:{port}")


@contextmanager
def _settings(options: Mapping[str, object]) -> Iterator[str]:
    settings = {
        "INHERIT": str(Path(__file__).with_name("theme.yaml")),
        "site_name": "gemmary reference",
        "plugins": ["search", {"gemmary": {**options, "folder": ""}}],
    }
    with tempfile.TemporaryDirectory(prefix="gemmary-") as folder:
        Path(folder, "docs").mkdir()
        file = Path(folder, "mkdocs.yml")
        file.write_text(json.dumps(settings, ensure_ascii=False), encoding="utf-8")
        yield str(file)
