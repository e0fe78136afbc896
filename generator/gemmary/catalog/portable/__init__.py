"""The mainloops in which every warp both loads and multiplies: `multistage` and `pipelined`."""
