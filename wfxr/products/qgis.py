"""QGIS styles. It applies one by itself to the raster of the same name, or from a GeoPackage."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from xml.sax.saxutils import quoteattr

from wfxr import palette

STYLE = """<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology">
{}
</qgis>
"""
RASTER = """  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="{band}" opacity="0.85" alphaBand="-1"
                    classificationMin="0" classificationMax="1">
      <rastershader>
        <colorrampshader colorRampType="DISCRETE" classificationMode="1" clip="0">
{items}
        </colorrampshader>
      </rastershader>
    </rasterrenderer>
  </pipe>"""
SYMBOLS = {"marker": "SimpleMarker", "line": "SimpleLine", "fill": "SimpleFill"}
Rules = Mapping[str, tuple[str, Mapping[str, object]]]  # by label: a filter, and how to draw


def write_style(path: Path, band: int = 1, *, with_burned: bool = False) -> None:
    colours = palette.PROBABILITY | ({0.99995: palette.BURNED} if with_burned else {})
    items = []
    for low, high in pairwise([0, *colours, 1]):
        look = f'color="{colours.get(low, "#ffffff")}" alpha="{255 if low else 0}"'
        label = "burned" if low > 0.99 else f"{low:.0%} to {high:.0%}"
        items.append(f'          <item value="{high}" {look} label="{label}"/>')
    path.write_text(STYLE.format(RASTER.format(band=band, items="\n".join(items))))


def perimeter_style() -> str:
    burning = {"color": "74,74,74,150", "outline_color": "51,51,51,255", "outline_width": 0.2}
    out = {"color": "150,150,150,90", "outline_style": "no"}
    rules: Rules = {"Burning": ("status != 'out'", burning), "Out": ("status = 'out'", out)}
    return _vector("fill", rules)


def front_style() -> str:
    return _vector("line", {"Active front": ("", {"line_color": "#000000", "line_width": 0.7})})


def worst_case_style() -> str:
    look = {"style": "no", "outline_color": "#000000", "outline_width": 0.4, "outline_style": "dot"}
    return _vector("fill", {"Reasonable worst case within 24 h": ("", look)})


def unconfirmed_style() -> str:
    look = {"name": "triangle", "color": "#ff00c8", "outline_color": "#000000", "size": 3.4}
    return _vector("marker", {"Seen only by a geostationary satellite": ("", look)})


def set_apart_style() -> str:
    look = {"name": "circle", "color": "#9e9e9e", "outline_color": "#000000", "size": 1.6}
    return _vector("marker", {"Probably false: glint or a bad scan line": ("", look)})


def static_style() -> str:
    look = {"style": "b_diagonal", "color": "#64009e", "outline_color": "#64009e"}
    return _vector("fill", {"Industry, flare or volcano": ("", look)})


def contour_style() -> str:
    rules = {}
    for level, hours in ((0.1, 72), (0.1, 24), (0.25, 24), (0.5, 24)):
        colour = palette.PROBABILITY[level if hours == 24 else 0.5]
        line = "solid" if hours == 24 else "dash"
        look = {"style": "no", "outline_color": colour, "outline_width": 0.4, "outline_style": line}
        rules[f"{level:.0%} within {hours} h"] = f"hours = {hours} AND probability = {level}", look
    return _vector("fill", rules)


def asset_style(dimension: int) -> str:
    def look(colour: str) -> dict[str, object]:
        point = {"name": "diamond", "color": colour, "outline_color": "#ffffff", "size": 3.4}
        line = {"line_color": colour, "line_width": 0.7}
        area = {"style": "no", "outline_color": colour, "outline_width": 0.7}
        return (point, line, area)[dimension]

    in_reach = "probability_72h >= 0.1 AND status != 'reached'"
    rules = {
        "Reached": ("status = 'reached'", look("#000000")),
        "10% or more within 72 h": (in_reach, look("#c2007a")),
        "Under 10%": ("probability_72h < 0.1 AND status != 'unknown'", look(palette.OUTLINE)),
        "Not assessed": ("probability_72h IS NULL OR status = 'unknown'", look("#808080")),
    }
    return _vector(list(SYMBOLS)[dimension], rules)


def _vector(kind: str, rules: Rules) -> str:
    lines, symbols = [], []
    for number, (label, (where, look)) in enumerate(rules.items()):
        lines.append(f'<rule symbol="{number}" label="{label}" filter={quoteattr(where)}/>')
        options = [f'<Option name="{k}" value="{v}" type="QString"/>' for k, v in look.items()]
        layer = f'<Option type="Map">{"".join(options)}</Option>'
        layer = f'<layer class="{SYMBOLS[kind]}" enabled="1">{layer}</layer>'
        symbols.append(f'<symbol name="{number}" type="{kind}" alpha="1">{layer}</symbol>')
    content = f"<rules>{''.join(lines)}</rules><symbols>{''.join(symbols)}</symbols>"
    return STYLE.format(f'<renderer-v2 type="RuleRenderer">{content}</renderer-v2>')
