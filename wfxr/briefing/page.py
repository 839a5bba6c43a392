"""Write `briefing.json`, and render the page from that alone."""

import base64
import hashlib
import json
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from wfxr import palette
from wfxr.briefing import fire_map, svg, words
from wfxr.cube.environment.forcing import HORIZONS
from wfxr.cube.results import column_of


def write(content: dict[str, Any], as_json: Path, as_html: Path) -> None:
    """Times become ISO 8601 in UTC, and whatever is not known becomes null."""
    text = pd.Series(content).to_json(date_format="iso", date_unit="s", double_precision=6)
    as_json.write_text(text, "utf-8")
    as_html.write_text(render(json.loads(text)), "utf-8")


def render(content: dict[str, Any]) -> str:
    """The page. The sentences in `content` give UTC, and the page gives local time."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("wfxr.briefing", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": words.figure,
        "percent": words.percent,
        "compass": words.compass,
        "counted": words.count,
        "hours": lambda hours: words.duration(pd.Timedelta(hours=hours)),
        "age": lambda text: words.duration(pd.Timestamp(content["present"]) - pd.Timestamp(text)),
        "clock": lambda text: words.clock(pd.Timestamp(text)),
    }
    script = (files("wfxr.briefing") / "table.js").read_text("utf-8")
    page = environment.get_template("page.html").render(
        content,
        units=words.Units(**content["units"]),
        by_id={fire["id"]: fire for fire in content["fires"]},
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        palette=palette.PROBABILITY,
        horizons=HORIZONS,
        column_of=column_of,
        width=svg.WIDTH,
        height=fire_map.HEIGHT,
    )
    return words.in_zone(page, content["time_zone"])
