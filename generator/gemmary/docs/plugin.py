"""The MkDocs plugin, which adds a page for each operation of some manifests."""

from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from mkdocs.config import base, config_options
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.livereload import LiveReloadServer
from mkdocs.plugins import BasePlugin
from mkdocs.structure.files import File, Files

from gemmary.building import open_catalog
from gemmary.bundle.reader import Bundle
from gemmary.docs.pages import reference_pages
from gemmary.errors import GemmaryError
from gemmary.hardware.architectures import ARCHITECTURES, DEFAULT_TARGET


class Options(base.Config):  # type: ignore[no-untyped-call]
    manifests = config_options.ListOfItems(config_options.File(exists=True), default=[])
    arch = config_options.ListOfItems(
        config_options.Choice(list(ARCHITECTURES)), default=[DEFAULT_TARGET]
    )
    bundle = config_options.Optional(config_options.File(exists=True))
    folder = config_options.Type(str, default="reference")


class ReferencePlugin(BasePlugin[Options]):  # type: ignore[no-untyped-call]
    def on_files(self, files: Files, /, *, config: MkDocsConfig) -> Files:
        options = self.config
        try:
            catalog = open_catalog(list(map(Path, options.manifests)), options.arch)
            bundle = Bundle(Path(options.bundle)) if options.bundle else None
            for path, text in reference_pages(catalog, options.arch, bundle):
                where = str(PurePosixPath(options.folder, path))
                files.append(File.generated(config, where, content=text))
        except GemmaryError as error:
            raise PluginError(str(error)) from None
        return files

    def on_serve(
        self, server: LiveReloadServer, /, *, config: MkDocsConfig, builder: Callable[..., Any]
    ) -> LiveReloadServer:
        for manifest in self.config.manifests:
            server.watch(manifest)
        return server
