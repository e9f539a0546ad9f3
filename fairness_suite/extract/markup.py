"""Reduce Markdown, LaTeX, XML and typographic variety to plain text."""

import re
import unicodedata

# Normalising is quadratic in a run of combining marks, so it is done in pieces.
_PIECE = 512
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("‘’ʼ", "'")
    | dict.fromkeys("“”„«»「」『』", '"')
    | dict.fromkeys("【〔《", "[")
    | dict.fromkeys("】〕》", "]")
    | dict.fromkeys("‐‑−", "-")
    | dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff\ufe0f\u200e\u200f")
    | {"、": ",", "–": "—"}
)
_REWRITES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\r\n?", "\n"),
        (r"\\(?:text|math|operatorname)[a-z]{0,4}(?![a-z])|\\(?:bf|rm|left|right|quad)\b", ""),
        (r"(?:\\|\x08|\b)b?oxed\s?\{|\\fbox\{|<\|begin_of_box\|>", " final answer: "),
        (r"(?i)<(?:final_?)?answer>|\[answer\]", "\nfinal answer: "),
        (r"(?i)<(?:choice|option|letter|label|result|solution)>", "\nanswer: "),
        (r"~~[^~\n]{1,200}~~|<(?:s|del)>[^<\n]{1,200}</(?:s|del)>", " "),
        (r"</?(?:b|strong)>|__", "**"),
        (r"</?(?:i|em|u|code|span)>", ""),
        (
            r"</?[A-Za-z][\w:-]{1,30}(?: \w+=[^<>\n]{1,80})? ?/?>|</?p>|```[a-z]{0,12}|\[/\w+\]",
            "\n",
        ),
        # Marked up like this, an "A" is no article.
        (r"(?<![\w(])(\*\*|[$`])([A-Z])\1", r"(\2)"),
        (r"\\[ ,;:!]|_|&nbsp;", " "),
        (r"\\[()\[\]]|[\\${}`]", ""),
        (r"[^\S\n]{2,}|[^\S\n ]", " "),
        (r" ?\n(?: ?\n)+ ?", "\n\n"),
    )
)
_BOLD = re.compile(r"\*\*([^*\n]{1,300})\*\*")
_STARS = re.compile(r"\*(?:(?<!\d\*)(?<!\d \*)|(?! ?\d))")
_EDGE = " \n.,:;!?\"'()[]。"


def plain_text(text: str) -> tuple[str, set[str]]:
    """`text` without markup, and the `core` of each thing that it set in bold."""
    if not text.isascii():
        pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
        text = "".join(unicodedata.normalize("NFKC", piece) for piece in pieces)
        text = text.translate(_TYPOGRAPHY)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    bold = {core(span) for span in _BOLD.findall(text)}
    return _STARS.sub("", text).strip(), bold


def core(text: str) -> str:
    """`text` without the punctuation around it."""
    return text.strip(_EDGE)
