"""The other device: it runs the generated source on the CPU."""
