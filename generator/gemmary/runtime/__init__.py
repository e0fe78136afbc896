"""Takes a call from its arguments to its launches: read, choose, lower, bind, launch."""
