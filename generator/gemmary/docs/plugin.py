"""The MkDocs plugin, which adds the reference of some manifests to a site."""

import json
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from mkdocs.config import base, config_options
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.livereload import LiveReloadServer
from mkdocs.plugins import BasePlugin
from mkdocs.structure import pages, toc
from mkdocs.structure.files import File, Files, InclusionLevel

from gemmary.building import open_catalog
from gemmary.docs.reference import Page, Reference
from gemmary.errors import GemmaryError
from gemmary.hardware.architectures import ARCHITECTURES, DEFAULT_TARGET
from gemmary.loading import open_bundle
from gemmary.profiler.measurements import read_measurements

_ASSETS = Path(__file__).parent / "assets"


class Options(base.Config):  # type: ignore[no-untyped-call]
    manifests = config_options.ListOfItems(config_options.File(exists=True), default=[])
    arch = config_options.ListOfItems(
        config_options.Choice(list(ARCHITECTURES)), default=[DEFAULT_TARGET]
    )
    bundle = config_options.Optional(config_options.File(exists=True))
    measurements = config_options.Optional(config_options.File(exists=True))
    folder = config_options.Type(str, default="reference")


class ReferencePlugin(BasePlugin[Options]):  # type: ignore[no-untyped-call]
    def on_config(self, config: MkDocsConfig) -> MkDocsConfig:
        config.extra_css.append("assets/gemmary.css")
        config.extra_javascript.append("assets/gemmary.js")
        return config

    def on_files(self, files: Files, /, *, config: MkDocsConfig) -> Files:
        options = self.config
        try:
            reference = Reference(
                open_catalog(list(map(Path, options.manifests)), options.arch),
                options.arch,
                open_bundle(Path(options.bundle)) if options.bundle else None,
                read_measurements(Path(options.measurements)) if options.measurements else (),
            )
        except GemmaryError as error:
            raise PluginError(str(error)) from None

        self._pages: dict[str, Page] = {}
        self._files: dict[str, File] = {}
        for page in reference.pages():
            # The body comes later, where no Markdown extension or other plugin can act on it.
            header = {"title": page.title, "search": {"exclude": page.template == "kernel"}}
            file = File.generated(
                config,
                str(PurePosixPath(options.folder, f"{page.path}.md")),
                content=f"---\n{json.dumps(header)}\n---\n",
                inclusion=InclusionLevel.INCLUDED if page.is_listed else InclusionLevel.NOT_IN_NAV,
            )
            self._pages[file.src_uri], self._files[page.path] = page, file
            files.append(file)
        for asset in _ASSETS.iterdir():
            files.append(File.generated(config, f"assets/{asset.name}", abs_src_path=str(asset)))
        return files

    def on_page_content(
        self, html: str, /, *, page: pages.Page, config: MkDocsConfig, files: Files
    ) -> str:
        if (ours := self._pages.get(page.file.src_uri)) is None:
            return html
        html = ours.html(lambda path: self._files[path].url_relative_to(page.file))
        sections = re.findall(r'<h2 id="([^"]+)">([^<]+)</h2>', html)
        tokens: Any = [{"level": 2, "id": i, "name": name, "children": []} for i, name in sections]
        page.toc, page.present_anchor_ids = toc.get_toc(tokens), {each for each, _ in sections}
        return html

    def on_serve(
        self, server: LiveReloadServer, /, *, config: MkDocsConfig, builder: Callable[..., Any]
    ) -> LiveReloadServer:
        for path in filter(None, (*self.config.manifests, self.config.measurements)):
            server.watch(path)
        return server
