"""What a shape is, and what it is called, going by the words that label it.

A shape's labels are its layer, its name, its columns of classes, and any flag that is set on it.
"""

import re

import pandas as pd

from wfxr.errors import InputError
from wfxr.io.vectors import LAYER, TITLE

# Columns go without case or punctuation, and a shapefile cuts their names to ten characters.
CLASS_COLUMN = (
    r"(poly|attr|irwin|fih)?(feature|feat|fire|incid|incident|event|obj|line|burn|area|feed|heat)?"
    r"(typ|tipo|cat|class|kind).*|(line|build)?status|notation|layer|folder(path)?|name|thelayer"
)
# A column of any other name, but for a cause, is one of classes if it holds nothing but these.
CLASS = r"(?i)|wf|cx|rx|(wild|bush)fire( .*perimeter)?|prescribed \w+|(completed|p\w+ed) .*line"
FLAG_COLUMN = r"(poly|attr|is)?(delet|prescribe|rx|planned|proposed).*"
STATUS_COLUMN = r".*(status|stage|situa|estado|featurecat|^state$).*"
CONTAINMENT_COLUMN = r".*(contain|(perc|pct).*con|attrpercen$).*"
DONE_COLUMN = r"(is)?(built|completed?|constructed)"
FIRE_NAME_COLUMNS = (  # the likeliest first
    *("polyincidentname", "attrincidentname", "incidentname", "irwinincidentname", "firename"),
    *("polyincid", "incidentna", "incidentn", "incidname", "incident", "fihname", "fire"),
)
OTHER_NAME_COLUMNS = ("eventname", "name", "nombre", "nom", "nome", "title", "thetitle")

# Labels are matched as lower-case words. No word that rules a shape out is a likely name of a fire.
BURN = (
    r"perim\w*|(intense|scattered|isolated) heat|burn\w* (area|scar)s?|burn(t|ed)$|observed event"
    r"|(wild|bush) ?fires?|wf|fire (extent|scar|boundary|footprint)s?|ardidas?|quemadas?"
)
MAYBE_BURN = r"fires?|incendi\w*|complex|cx|wfu|unknown"  # no reason to doubt it, beside a burn
NO_GROUND = (
    r"delet\w*|clouds?( cover\w*| aoi| mask| area|$)|obscured|no ?data|not analy[sz]ed|aoi"
    r"|area of interest|study area|(image\w*|scene|sensor|scan|flight) (footprint|extent|area)s?"
    r"|evac(uation)?s?|closures?|warnings? (area|zone)s?|^warnings?$|restrictions?|tfr|retardant"
    r"|predict\w*|forecast\w*|(aerial )?hazards?$|at risk|management action"
)
PLANNED = (
    r"propos\w*|plann\w*|not (yet )?(built|started|complete\w*)|unbuilt|incomplete|in progress"
)
NO_BURN = (
    rf"{NO_GROUND}|{PLANNED}|prescri\w*|rx\w*|(hazard|fuel) reduction|controlled burn|burn off"
    r"|unburn\w*|buffer$|flooded|built up|land use|(hydro|physio)graphy|facilities|transportation"
)
BUILT = r"completed?|contained|built|constructed|existing"
MAYBE_BUILT = r"roads?|highways?|rivers?|lakes?|canals?|(fuel|fire) ?breaks?"
NO_BARRIER = (
    rf"{NO_GROUND}|un(contained|controlled)|(?<!contained )(?<!controlled )fire edge|hose\w*"
    r"|(escape|aviation|access) route|(division|branch) break|(fire|heat) perimeter$|ir \w+ heat"
)
CONTAINED = (
    r"(?<!not )(?<!partly )(?<!partially )(?<!being )(contained|controlled)|under control|^uc$"
    r"|^out$|^ex$|extin\w*|final|inactive|controlad\w*"
)
# What a class or a title holds besides the name of a fire: a date, a time, and words for a map.
NO_NAME = (
    r"(?i)\b(\w?\d{4,}\w*|\d+([-/.:]\d+)+|(wild|bush)?fire(?= ?perim)|^(wild|bush)?fires?$|ir|kmz"
    r"|heat|perim\w*|intense|scattered|isolated|daily|wildfire|burn\w* areas?|polygons?|infrared"
    r"|untitled.*|(my|temporary) places|sources?|kml|doc|layers?|utc|[pmce][sd]t)\b"
)


def key_of(column: object) -> str:
    """A column's name without case or punctuation."""
    return re.sub(r"[\W_]", "", str(column).lower())


def burns(table: pd.DataFrame) -> pd.Series:
    """The label for which each polygon is left out, or "" if it is a wildfire's perimeter."""
    labels = _labels(table)
    reasons = _first(labels, NO_BURN)
    labels = labels[reasons == ""]
    # "Burnt Area" is a class, but "Burnt Area Creek" a name, and its neighbours may be any other.
    for name in [name for name in labels if key_of(name) == "name"]:
        if not (_says(labels[name], BURN) & (_bare(labels[name]) == "")).any():
            labels = labels.drop(columns=name)
    doubts = _strangers(
        labels.drop(columns=[LAYER, *labels.filter(regex="(?i)status")]), BURN, MAYBE_BURN
    )

    # Of several layers, each must speak of fire. If none does, it is enough that all have names.
    own = table.loc[labels.index]
    has_fire = own[[name for name in own if key_of(name) in FIRE_NAME_COLUMNS]].notna().any(axis=1)
    has_fire |= _first(labels, f"{BURN}|{MAYBE_BURN}") != ""
    if own[LAYER].nunique() > 1:
        is_known = has_fire if has_fire.any() else names(own)[0] != ""
        doubts = doubts.where(is_known.groupby(own[LAYER]).transform("any"), own[LAYER])
    _refuse(doubts, "burned ground", "perimeter")
    return reasons


def is_contained(table: pd.DataFrame) -> pd.Series:
    """Whether each shape's fire is said to be wholly contained, or out."""
    found = pd.Series(False, table.index)
    for name, column in table.items():
        key, text = key_of(name), _text(column)
        if re.fullmatch(CONTAINMENT_COLUMN, key):
            found |= text.str.fullmatch(r"(?i)100([.,]0*)? ?%?|y|yes|true")
        if re.fullmatch(STATUS_COLUMN, key):
            found |= _says(text, CONTAINED)
    return found


def barriers(table: pd.DataFrame) -> pd.Series:
    """The label for which each shape is left out, or "" if it is taken to hold."""
    labels = _labels(table)
    reasons = _first(labels, NO_BARRIER)
    labels = labels[reasons == ""]
    plans = _first(labels, PLANNED)
    if (plans != "").all():  # they are the what-if
        return reasons
    kinds = labels[[name for name in labels if key_of(name) != "name"]]  # a name may be anything
    doubts = _strangers(kinds, f"{BUILT}|{PLANNED}", MAYBE_BUILT).where(plans == "", "")
    is_built = (_first(labels, BUILT) != "") & (plans == "")
    if not is_built.any():
        _refuse(doubts, "a line that has been built", "completed")
    reasons.update(plans.where(plans != "", doubts.where(~is_built, "")))
    return reasons


def names(table: pd.DataFrame) -> tuple[pd.Series, list[str]]:
    """Each shape's name or "", and the columns that gave them."""
    found, used = pd.Series("", table.index, "str"), []
    for wanted in (*FIRE_NAME_COLUMNS, *OTHER_NAME_COLUMNS):
        for column in (column for column in table if key_of(column) == wanted):
            text = _text(table[column])
            if wanted not in FIRE_NAME_COLUMNS:
                is_class = _says(text, f"{BURN}|untitled|polygon") | (column == TITLE)
                text = text.where(~is_class, _bare(text))
            is_new = (found == "") & ~text.str.fullmatch(r"(?i)|n/?a|none|<?null>?|unknown|true")
            found = found.where(~is_new, text)
            used += [str(column)] * bool(is_new.any())
    return found, used


def listed(labels: pd.Series, most: int = 8) -> str:
    """The commonest labels, with their counts."""
    counts = labels[labels != ""].value_counts()
    words = [f"{label[:60]!r} ({count:,})" for label, count in counts[:most].items()]
    return ", ".join(words + ["and others"] * (len(counts) > most))


def _labels(table: pd.DataFrame) -> pd.DataFrame:
    labels = {}
    for name, column in table.items():
        key, text = key_of(name), _text(column)
        if re.fullmatch(FLAG_COLUMN, key):
            is_set = text.str.fullmatch(r"(?i)y|yes\b.*|t|true|1(\.0)?")
            labels[name] = is_set.map({True: re.sub("(?i)^is_?", "", str(name)), False: ""})
        elif re.fullmatch(DONE_COLUMN, key):
            labels[name] = text.str.fullmatch("(?i)no?|false|0").map({True: "not built", False: ""})
        elif re.fullmatch(CLASS_COLUMN, key) or (
            "cause" not in key and text.str.fullmatch(CLASS).all()
        ):
            labels[name] = text
    return pd.DataFrame(labels, dtype="str")


def _text(column: pd.Series) -> pd.Series:
    return column.astype("string").fillna("").str.strip().astype("str")


def _says(labels: pd.Series, words: str) -> pd.Series:
    """Whether each label holds one of some words, however they are joined: `IR_cloudCover_v1`."""
    # An area's or a version's number, as in AOI01 or v1, says nothing of the shape.
    joints = r"(?i:aoi|v)\d+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[\W\d_]+"
    spelled = {label: re.sub(joints, " ", label).lower().strip() for label in labels.unique()}
    return labels.isin([key for key, text in spelled.items() if re.search(rf"\b({words})\b", text)])


def _bare(labels: pd.Series) -> pd.Series:
    """What is left of each label as a name: `Juniper`, of `20250813_Juniper_IR`."""
    left = {label: re.sub(NO_NAME, "", label.replace("_", " ")) for label in labels.unique()}
    bare = labels.map({key: " ".join(text.split()).strip(" -.,:()") for key, text in left.items()})
    return bare.astype("str").where(bare.map(len) > 2, "")


def _first(labels: pd.DataFrame, words: str) -> pd.Series:
    """Each shape's first label that holds one of some words, or ""."""
    found = pd.Series("", labels.index, "str")
    for _, column in labels.items():
        found = found.mask((found == "") & _says(column, words), column)
    return found


def _strangers(labels: pd.DataFrame, words: str, others: str) -> pd.Series:
    """Each shape's label that is not understood, in a column where another shape's is; or ""."""
    columns = [column for _, column in labels.items() if _says(column, words).any()]
    strange = {each.name: each.mask(_says(each, f"{words}|{others}"), "") for each in columns}
    return _first(pd.DataFrame(strange, labels.index), r"\w+")


def _refuse(doubts: pd.Series, what: str, word: str) -> None:
    if (doubts != "").any():
        raise InputError(
            f"it has several layers or categories, and nothing says whether these are {what}: "
            f"{listed(doubts)}. Give a file without them, or put '{word}' in their names."
        )
