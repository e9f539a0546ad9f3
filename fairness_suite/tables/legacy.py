"""Text in an encoding from before Unicode. Any bytes decode as something, so doubt means None.

Statistical detectors need more text than a table's few accented words give them. So a reading in
Latin letters is judged by spelling, and charset-normalizer is asked only about other scripts.
"""

import re

import charset_normalizer
import regex

_WESTERN = (
    "àâæçéèêëîïôœùûüÿ",  # French
    "äöüßé",  # German, Finnish
    "áéíóúüñç",  # Spanish, Irish
    "áàâãçéêíóôõúü",  # Portuguese
    "àçèéíïìòóùúü",  # Italian, Catalan
    "åäöæøé",  # Nordic
)
_CENTRAL = (
    "ąćęłńóśźż",  # Polish
    "áčďéěíňóřšťúůýž",  # Czech
    "áäčďéíĺľňóôŕšťúýž",  # Slovak
    "áéíóöőúüű",  # Hungarian
    "ăâîşţ",  # Romanian
    "čćđšž",  # Croatian, Slovene
)
_LATIN = {
    "cp1252": _WESTERN,
    "cp1250": _CENTRAL,
    "iso8859_2": _CENTRAL,
    "cp1254": ("âçğıİîöşûü",),
    "mac_roman": _WESTERN,
    "cp850": _WESTERN,
}
_OTHER_SCRIPTS = "cp1251 koi8_r cp866 cp1253 cp1255 cp1256 cp874 cp932 euc_jp gb18030 big5 cp949"
_SYMBOLS = set("\xa0\xad‘’“”„‚«»‹›–—…•·€£¥¢§©®™°±×÷µ²³¼½¾¿¡ºª´‰")
_MISREAD = regex.compile(
    r"\p{Ll}[\p{Lu}--\p{ASCII}]"  # cafŽ
    r"|[\p{Ll}--\p{ASCII}--ß]\p{Lu}{2}|\p{Lu}{2}[\p{Ll}--\p{ASCII}--ß]\p{Lu}"
    r"|[\p{L}--\p{ASCII}]{4}"  # Ïðèâåò
    r"|\p{L}[^\p{L}\p{ASCII}’´–—…·\xa0\xad]+\p{L}"  # ma³y
    r"|\p{L}[„‚£¥¢§¿¡±‰]|[£¥¢§³¼½¾‰]\p{L}"  # caf‚
    r"|\p{Lu}[\p{Lu}--\p{ASCII}]\p{Ll}{2}|\p{Ll}–\p{Ll}{1,2}\b"  # ZŸrich, ni–o
    r"|(?<!\S)(?:[\p{L}--\p{ASCII}]{2,}|’\w?|[½¼¾][^\p{ASCII}]|[¿¡]\w)(?!\S)"  # ÄÁ, ’j
    r"|\d[¿¡]|[¿¡](?![\w¿¡])"
    r"|[^\p{L}\p{ASCII}\xa0]{3}",
    regex.V1,
)
# Central European letters, read as Western ones, land where no Western language puts them.
_NOT_WESTERN = regex.compile(
    r"õ(?!e)|ã(?![eios]|\b)|è[aeiouy]|[aeu]è\b|iæ\b|ñ(?![aeiouáéíóú])|[ìò]\w{2}|ù\w|[zj]ê|î[er]",
    regex.IGNORECASE,
)
_WORD = re.compile(rb"[0-9A-Za-z\x80-\xff]+")
_LETTERS = regex.compile(r"\p{L}+")
_ENOUGH_BYTES = 60


def decode_legacy(data: bytes) -> str | None:
    words = [word for word in dict.fromkeys(_WORD.findall(data)) if not word.isascii()]
    if 3 * sum(map(_is_utf8, words)) >= len(words):
        return None  # damaged UTF-8, or files of two encodings joined
    sample = b" ".join(words)
    encoding = _latin_encoding(sample) or _other_encoding(data)
    try:
        return data.decode(encoding) if encoding else None
    except UnicodeDecodeError:
        return None


def _is_utf8(word: bytes) -> bool:
    return "\ufffd" not in word.decode("utf-8", "replace")


def _latin_encoding(sample: bytes) -> str | None:
    readings = {name: sample.decode(name, "replace") for name in _LATIN}
    spelled = [name for name, text in readings.items() if _well_spelled(text, _LATIN[name])]
    one_language = [name for name in spelled if _fits(readings[name], _LATIN[name])]
    if "cp1252" in one_language or ("cp1252" in spelled and not one_language):
        return "cp1252"
    if "cp1252" in spelled or b" " not in sample:  # one word is too little for a rarer encoding
        return None
    return one_language[0] if len({readings[name] for name in one_language}) == 1 else None


def _well_spelled(text: str, alphabets: tuple[str, ...]) -> bool:
    return (
        all(mark.isascii() or mark.isalpha() or mark in _SYMBOLS for mark in set(text))
        and not _MISREAD.search(text)
        and not (alphabets is _WESTERN and _NOT_WESTERN.search(text))
        and all(_fits(word, alphabets) for word in _LETTERS.findall(text))
    )


def _fits(text: str, alphabets: tuple[str, ...]) -> bool:
    letters = {mark for mark in set(text) - _SYMBOLS if not mark.isascii()}
    return any(letters <= set(alphabet + alphabet.upper()) for alphabet in alphabets)


def _other_encoding(data: bytes) -> str | None:
    runs = re.findall(rb"(?:[\x80-\xff][\x40-\x7e]?){2,}", data[:5_000_000])
    sample = b" ".join(list(dict.fromkeys(runs))[:2000])
    if len(sample) < _ENOUGH_BYTES:
        return None
    guesses = charset_normalizer.from_bytes(
        sample, cp_isolation=_OTHER_SCRIPTS.split(), threshold=0.1
    )
    ranked = sorted(guesses, key=lambda guess: -guess.coherence)
    runner_up = ranked[1].coherence if len(ranked) > 1 else 0
    return ranked[0].encoding if ranked and ranked[0].coherence >= runner_up + 0.3 else None
