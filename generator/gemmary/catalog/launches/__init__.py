"""Writes each kernel's launches as data. It reads no manifest, so it serves old bundles too."""
