"""Keeps a user's names text, in each language that a table is written in."""

import re

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    **{character: "\\" + character for character in "#$%&_{}"},
}


def plain_text(name: str) -> str:
    """On one line, and with nothing that a terminal would take as a command."""
    return "".join(character if character.isprintable() else " " for character in name)


def markdown_text(name: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$!]", r"\\\g<0>", plain_text(name))


def csv_text(name: str) -> str:
    """A spreadsheet would run a cell that begins as a formula does."""
    name = plain_text(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def latex_text(name: str) -> str:
    return "".join(_LATEX.get(character, character) for character in plain_text(name))
