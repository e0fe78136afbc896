"""The two ways in which XLA makes a call: as a target of its FFI, or else through Python."""
