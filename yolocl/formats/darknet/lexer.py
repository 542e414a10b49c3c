"""Cuts a cfg's lines into sections."""

from __future__ import annotations

import difflib
import re

from yolocl.errors import ModelError
from yolocl.formats.darknet.files import UNDECODABLE, excerpt
from yolocl.formats.darknet.sections import Option, ParsedFile, Section
from yolocl.formats.darknet.vocabulary import ALIASES, RECURRENT_SECTIONS, SECTIONS, UNSUPPORTED_SECTIONS
from yolocl.util.limits import MAX_CFG_LINES, MAX_LAYERS

# Darknet deletes blanks even inside words. It does not know the other kinds, which come from web pages.
_BLANKS = re.compile(r"[ \t]+")
_PASTED_BLANKS = re.compile(r"[\s\u00ad\u200b-\u200f\u2060\ufeff]+")
_PASTED_DASHES = re.compile(r"[\u2010-\u2014\u2212]")
_HEADING = re.compile(r"\[([^\]]*)\]([#;].*|//.*)?")
_SPELLINGS = {name.lower(): name for name in (*SECTIONS, *ALIASES, *RECURRENT_SECTIONS, *UNSUPPORTED_SECTIONS)}


def split_sections(source: ParsedFile, lines: list[str]) -> list[Section]:
    """The sections under their full names: [net], and then at least one layer."""
    if len(lines) > MAX_CFG_LINES:
        raise ModelError(f"{source.path} has {len(lines):,} lines, over the limit of {MAX_CFG_LINES:,} for a cfg file")
    sections: list[Section] = []
    pasted = False
    for number, line in enumerate(lines, 1):
        if not line:
            continue
        darknet_text = _BLANKS.sub("", line)
        text = _PASTED_DASHES.sub("-", _PASTED_BLANKS.sub("", darknet_text))
        if not text or text[0] in "#;":
            continue
        if sections and UNDECODABLE in re.split("[#;]", text, maxsplit=1)[0]:
            raise source.error(number, f"{excerpt(line.strip())} has a byte that is not UTF-8; retype the line")
        if not pasted and text.partition("#")[0] != darknet_text.partition("#")[0]:
            pasted = True
            source.warn(number, "no-break spaces or typographic dashes, here and below, are read as plain ones")
        if text[0] == "[":
            sections.append(Section(source, _section_name(source, number, text), number))
            if len(sections) > MAX_LAYERS + 1:
                raise source.error(number, f"the network has more layers than the limit of {MAX_LAYERS:,}")
        elif not sections:
            raise source.error(number, f"a Darknet cfg starts with [net], but this starts with {excerpt(line.strip())}")
        elif "=" in text:
            key, _, value = text.partition("=")
            sections[-1].add(Option(key, value, number))
        elif text.endswith("]") and text[:-1].lower() in _SPELLINGS:
            raise source.error(number, f"{excerpt(text)} lacks its opening bracket")
        else:
            source.warn(number, f"{excerpt(line.strip())} is not `key=value`, and is ignored")
    _check_order(source, sections)
    return sections


def _section_name(source: ParsedFile, line: int, text: str) -> str:
    heading = _HEADING.fullmatch(text)
    if not heading:
        raise source.error(line, f"{excerpt(text)} is not a section's name; write it alone on its line, as in [route]")
    name = _SPELLINGS.get(heading[1].lower())
    if name is None:
        close = difflib.get_close_matches(heading[1][:40].lower(), SECTIONS, n=1)
        way_out = f"did you mean [{close[0]}]?" if close else "docs/layers.md lists the layers that yolocl runs"
        raise source.error(line, f"unknown section {excerpt(text)}; {way_out}")
    if name in RECURRENT_SECTIONS:
        raise source.error(line, f"[{name}] is a recurrent layer; yolocl runs only feed-forward networks")
    if name in UNSUPPORTED_SECTIONS:
        raise source.error(line, f"[{name}] layers are not implemented; {UNSUPPORTED_SECTIONS[name]}")
    if text != f"[{name}]":
        source.warn(line, f"{excerpt(text)} is read as [{name}], the only form that Darknet accepts")
    return ALIASES.get(name, name)


def _check_order(source: ParsedFile, sections: list[Section]) -> None:
    if not sections:
        raise ModelError(f"{source.path} is empty but for comments and blank lines; a cfg starts with [net]")
    if sections[0].name != "net":
        raise source.error(sections[0].line, f"no [net] section before [{sections[0].name}]; a cfg starts with one")
    if len(sections) == 1:
        raise ModelError(f"{source.path} has no layers after [net]; was it cut short?")
    for section in sections[1:]:
        if section.name == "net":
            raise source.error(section.line, "a second [net] section; a cfg holds one network")
