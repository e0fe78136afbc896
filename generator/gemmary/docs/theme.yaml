# The look of `gemmary docs`, and of gemmary's own manual.
theme:
  name: material
  font: false
  # Without pruning, every page would repeat every operation's entry.
  features: [navigation.indexes, navigation.prune, content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: teal
      toggle: {icon: material/weather-night, name: Go dark}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: teal
      toggle: {icon: material/weather-sunny, name: Go light}
