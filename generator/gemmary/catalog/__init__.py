"""Operations to kernels: presets, legality rules, names and launch contracts."""
