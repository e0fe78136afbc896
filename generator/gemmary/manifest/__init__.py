"""YAML to frozen models, with errors that point at a line."""
