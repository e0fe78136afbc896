"""Tables of element types, architectures, layouts and instructions."""
