"""An adapter for each array library."""
