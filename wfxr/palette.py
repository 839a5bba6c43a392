"""The colours of fire, shared by pictures and GIS styles. All are safe for colour-blind eyes."""

# Probability, and its colour: ColorBrewer's YlOrRd. Below the first, nothing is drawn.
PROBABILITY = {0.02: "#ffeda0", 0.05: "#fed976", 0.1: "#feb24c", 0.25: "#f03b20", 0.5: "#99001f"}
GROUND, UNSEEN, BURNING, OUTLINE = "#f7f5f0", "#b8c4d0", "#111111", "#0050a0"
