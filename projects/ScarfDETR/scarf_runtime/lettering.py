"""Text in any script, as small pictures."""

import shutil
import subprocess
from functools import cache, lru_cache

import numpy as np
from anyascii import anyascii
from PIL import Image, ImageDraw, ImageFont, features

Colour = tuple[int, int, int]  # RGB
_UNSHAPED = range(0x590, 0x1100)  # Hebrew to Myanmar: garbled without a library that lays them out


def _font_with(letters: frozenset[int]) -> str | None:
    """The file of an installed font that has these code points."""
    is_garbled = any(x in _UNSHAPED for x in letters) and not features.check("raqm")
    if is_garbled or not shutil.which("fc-list"):
        return None
    pattern = ":scalable=true:color=false:charset=" + " ".join(f"{x:x}" for x in letters)
    done = subprocess.run(["fc-list", "-f", "%{file}\n", pattern], capture_output=True, text=True)
    # The shortest name among the sans-serif fonts is mostly their regular style.
    return min(done.stdout.splitlines(), key=lambda x: ("Sans" not in x, len(x), x), default=None)


@cache
def _font(letters: frozenset[int], size: int) -> ImageFont.FreeTypeFont | None:
    if not letters:
        return ImageFont.load_default(size)  # type: ignore[return-value]
    path = _font_with(letters | frozenset(b"0.a#"))
    return ImageFont.truetype(path, size) if path else None


@lru_cache(maxsize=1024)
def lettering(text: str, size: int, ink: Colour, ground: Colour) -> np.ndarray:
    """One line, in RGB. A script that no installed font has is spelt in Latin letters."""
    text = " ".join(text.split())
    font = _font(frozenset(ord(x) for x in text if not x.isascii()), size)
    if font is None:
        return lettering(anyascii(text), size, ink, ground)
    image = Image.new("RGB", (round(font.getlength(text)) + 4, round(size * 1.3)), ground)
    ImageDraw.Draw(image).text((2, size), text, ink, font, anchor="ls")
    return np.asarray(image)
