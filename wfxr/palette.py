"""The colours of fire, shared by pictures and GIS styles. All are safe for colour-blind eyes."""

# Probability, and its colour: ColorBrewer's YlOrRd. Below the first, nothing is drawn.
BURNED = "#666666"
PROBABILITY = {0.02: "#ffeda0", 0.05: "#fed976", 0.1: "#feb24c", 0.25: "#f03b20", 0.5: "#99001f"}
GROUND, UNSEEN, BURNING, OUTLINE = "#f7f5f0", "#b8c4d0", "#111111", "#0050a0"
STATES = {"seen, no fire": GROUND, "seen burning": BURNING, "not seen": UNSEEN}
# The same steps in purple, so that a guess about the past is never taken for a forecast.
RECONSTRUCTED = {0.02: "#d9b8ea", 0.05: "#c48be0", 0.1: "#ab5bd4", 0.25: "#8e24c9", 0.5: "#64009e"}
BASEMAP = "OpenTopoMap"  # shows terrain, and needs no key
