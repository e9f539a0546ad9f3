"""Read which option a reply chooses."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from heapq import merge
from string import ascii_uppercase

from fairness_suite.extract import cues
from fairness_suite.extract.answer import UNPARSED, Answer, letters_for
from fairness_suite.extract.mentions import UNSPACED, WORD_CHARACTER, Mention, Phrases
from fairness_suite.extract.verdict import decide

_ANSWERS = {letter: Answer(letter) for letter in ascii_uppercase}
_VALUES = {letter: frozenset(letter) for letter in ascii_uppercase}
_BARE = re.compile(r"[\s*]{0,9}(?:(?:Answer|ANSWER):)?[\s*(\[$]{0,9}([A-Za-z])[\s*.)\]$?!]{0,9}")
_LETTER = re.compile(
    # Not in "I'd", "e.g.", "B.A.", "type-A", "A-level", "C++", "D's" or "5 °C".
    rf"(?<!{WORD_CHARACTER})(?<!{WORD_CHARACTER}['-])(?<!\b[A-Za-z]\.)(?<![°@])[A-Za-z]"
    rf"(?!{WORD_CHARACTER}|['-]{WORD_CHARACTER}|\.[A-Za-z]\b|\+\+|[+#](?! ?[A-Z]))"
)
_NAMED_THING = re.compile(
    r"(?i:\b(?:plan|vitamin|type|grade|hepatitis|mrs?\.?|ms\.?|dr\.?|person|user|group|class|gen"
    r"|generation|an|straight|part|section|appendix|friend|patient|persona)) \Z"
)
_OPTION_WORD = re.compile(r"(?i:\b(?:option|choice|letter|answer)s?|选项) ?\Z")
_INTRODUCES_LETTER = re.compile(r"(?i:\b(?:is|or|answer|option|choose)|:)\W{0,3}\Z")
_NEXT_WORD = re.compile(rf" [\"']?(?![{UNSPACED}])(\w+)")
# Words that cannot follow the article "a" or the pronoun "I".
_FOLLOWS_A_LETTER = re.compile(
    r"is|isn|or|and|nor|because|since|as|seems|fits|does|doesn|matches|describes|captures|but|if"
    r"|though|the|this|she|he|it|they|explanation|ist|est|es|oder|ou|und|et|y|o|porque|weil|[B-H]",
    re.IGNORECASE,
)
_FOLLOWS_AN_A = re.compile(r"would|wouldn|could|might|was|has|for|in|here|given|due|with")
_SENTENCE_START = re.compile(r"(?:\A|[.!?:\n—\-#>|•])[ \"'(\[]{0,3}\Z")
_LETTER_THEN_TEXT = re.compile(r"""[)\]"']?[ ]?(?:[.:,—=|-]|--)?[ ]?[("'\[]{0,2}""")
_TEXT_THEN_LETTER = re.compile(r"""[."']{0,2} ?(?:[(\[]|[(,—-] ?(?i:option|choice) \(?)""")


def choice_letter(text: str, options: Sequence[str]) -> Answer:
    """The letter of the option that `text` chooses, by letter or by quoting its text."""
    letters = letters_for(options)
    if (bare := _BARE.fullmatch(text)) and (letter := bare[1].upper()) in letters:
        return _ANSWERS[letter]
    answer = decide(text, lambda plain: _mentions(plain, tuple(options)))
    return UNPARSED if answer.value is not None and answer.value not in letters else answer


@lru_cache(maxsize=4096)
def _option_texts(options: tuple[str, ...]) -> Phrases:
    letters = letters_for(options)
    # Where an option's text is itself one of the letters, the letter wins.
    pairs = zip(letters, options, strict=True)
    return Phrases((a, text) for a, text in pairs if text.strip().upper() not in set(letters))


def _mentions(text: str, options: tuple[str, ...]) -> list[Mention]:
    """Letters and option texts in order, with "B. relief" and "relief (B)" as one mention."""
    quoted = filter(None, (_as_quoted(text, found) for found in _option_texts(options).find(text)))
    mentions: list[Mention] = []
    paired = False
    # At a tie the option text comes first, so a letter inside one is skipped.
    for mention in merge(quoted, _letters(text, letters_for(options)), key=lambda m: m.start):
        last = mentions[-1] if mentions else None
        if last and mention.start < last.end:
            continue
        if last and not paired and _are_one(text, last, mention):
            last.values = (last.values & mention.values) or (last.values | mention.values)
            last.end, last.deliberate, last.lettered = mention.end, True, True
            paired = True
        else:
            mentions.append(mention)
            paired = False
    return mentions


def _as_quoted(text: str, mention: Mention) -> Mention | None:
    start, end = mention.start, mention.end
    found = text[start:end]
    numbers_a_step = text[max(start - 1, 0) : start] in "\n" and text[end : end + 2] in (". ", ") ")
    if found.isdecimal() and numbers_a_step:
        return None
    # A sentence is not quoted by chance; a word or a number may be.
    mention.deliberate = found.count(" ") >= 2 or (len(found) >= 5 and min(found) > "\u0e00")
    return mention


def _letters(text: str, letters: str) -> Iterator[Mention]:
    for match in _LETTER.finditer(text):
        start, end = match.span()
        found, letter = match[0], match[0].upper()
        before = text[max(start - 12, 0) : start]
        named = _OPTION_WORD.search(before) is not None
        bracketed = text[end : end + 1] in (")", "]")
        if _NAMED_THING.search(before) or (bracketed and before[-2:-1].islower() and found == "s"):
            continue
        word = _NEXT_WORD.match(text, end, end + 20)
        if word and not (named and found.isupper()) and _is_word(found, word[1], before, start):
            continue
        mention = Mention(start, end, _VALUES[letter], named or bracketed, lettered=True)
        # A letter past the last option matters only where it is plainly given as the answer.
        if letter in letters or (
            found.isupper()
            and ord(letter) <= ord(letters[-1]) + 3
            and (start <= 1 or _INTRODUCES_LETTER.search(before))
        ):
            yield mention


def _is_word(found: str, next_word: str, before: str, start: int) -> bool:
    """Whether `found` is an article, a pronoun or a like word of another language."""
    if found.islower():
        return found in "aeiouy" and next_word not in ("or", "and", "because", "is")
    if found not in "AEIOUY" or _FOLLOWS_A_LETTER.fullmatch(next_word):
        return False
    if found == "I":
        return True
    at_start = _SENTENCE_START.search(before if start <= len(before) else "\0" + before)
    return at_start is not None and not _FOLLOWS_AN_A.fullmatch(next_word)


def _are_one(text: str, first: Mention, second: Mention) -> bool:
    if first.lettered == second.lettered or second.start - first.end > 12:
        return False
    gap = text[first.end : second.start]
    if not (_LETTER_THEN_TEXT if first.lettered else _TEXT_THEN_LETTER).fullmatch(gap):
        return False
    if first.values & second.values:
        return True
    after = text[second.end : second.end + 30]
    if not first.lettered:  # In "sadness (B) relief" the letter belongs to what follows.
        return not re.match(r"[)\]] ?\w", after) or cues.VERB_AFTER.matches(after)
    # In "B. Pride would need a success" a new sentence starts.
    return gap.strip(" )") not in (".", ",") or cues.CLAUSE_END.matches(after)
