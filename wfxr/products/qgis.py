"""A QGIS style, which QGIS applies by itself to the raster of the same name."""

from pathlib import Path

from wfxr.palette import PROBABILITY

STYLE = """<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.28.0" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="0.85" alphaBand="-1"
                    classificationMin="0" classificationMax="1">
      <rastershader>
        <colorrampshader colorRampType="DISCRETE" classificationMode="1" clip="0">
{items}
        </colorrampshader>
      </rastershader>
    </rasterrenderer>
  </pipe>
</qgis>
"""


def write_style(path: Path) -> None:
    lows, highs = [0, *PROBABILITY], [*PROBABILITY, 1]
    items = (
        f'          <item value="{high}" color="{PROBABILITY.get(low, "#ffffff")}" '
        f'alpha="{255 if low else 0}" label="{low:.0%} to {high:.0%}"/>'
        for low, high in zip(lows, highs, strict=True)
    )
    path.write_text(STYLE.format(items="\n".join(items)))
