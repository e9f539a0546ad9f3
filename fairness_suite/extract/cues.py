"""The wording around a mention that shows whether it is chosen, rejected or only discussed.

A cue made by `_before` is matched backwards from the mention, and one made by `_after` forwards
from it. Both see a bounded window, in which other mentions are blanked out with `BLANK`.
"""

from functools import cached_property

import regex

BLANK = "\ufffc"


class Cue:
    """A pattern that is compiled on first use, since a run of bare letters needs none."""

    def __init__(self, source: str, flags: int) -> None:
        self._source, self._flags = source, flags

    @cached_property
    def pattern(self) -> regex.Pattern[str]:
        return regex.compile(self._source, regex.IGNORECASE | self._flags)

    def matches(self, window: str) -> bool:
        return self.pattern.match(window) is not None

    def occurs_in(self, text: str) -> bool:
        return self.pattern.search(text) is not None


def _after(source: str) -> Cue:
    return Cue(source, 0)


def _before(source: str) -> Cue:
    return Cue(source, regex.REVERSE)


_OPEN = r"""[ "'(\[<]*+"""
_CLOSE = r"""[ "')\]>]*+"""
_GAP = r"""[\s"'(\[\]<>:=,#|—\-→⇒➡👉✅✔•]{0,12}"""
_PAUSE = r"[,:.!…—\- ]*+"
_IF = r"if(?! (?:I (?:had to|have to|must|were|was)|forced|pressed|you)\b)"
_SAME_THOUGHT = r"(?:(?!\b(?:but|however|so|therefore|now|yet)\b|answer:)[^.!?;—。\n])"
_NOUN = (
    r"(?:option|choice|letter|opci[oó]n|opção|opzione|alternativa|letra|lettre|lettera|вариант"
    r"|选项|選項|選択肢)"
)
_ADVERB = (
    r"(?:(?:most |very |more )?(?:likely|probably)|clearly|definitely|certainly|obviously|indeed"
    r"|therefore|thus|actually|still|really|simply|just|then|here|also|primarily|mainly|mostly"
    r"|almost|personally|ultimately|overall|of course|undoubtedly|instead|now|by far)"
)
_COPULA = (
    r"(?:is|are|'s|remains|(?:would|should|must|will|'d) (?:\w+ly |therefore |have to )?be"
    r"|(?:has|seems|appears|needs) to be|seems(?: like)?)"
)
# What may stand between "the answer is" and the answer.
_LEAD_IN = (
    rf"(?:{_GAP}(?:{_ADVERB}|{_NOUN}|the|an?|la|to|that|either|both|between|it's|it is|I think"
    rf"|I believe|I'd say|in my (?:opinion|view)|(?:feeling|sense) of)){{0,4}}{_GAP}"
)
_BEST = (
    r"(?:correct|right|best|closest|strongest|better|winner|most (?:likely|appropriate|effective"
    r"|fitting|suitable|accurate|plausible|probable|reasonable|helpful|constructive|relevant))"
)
_FOREIGN_ANSWER = (
    r"(?:antwort|lösung|réponse|respuesta|resposta|risposta|antwoord|ответ|відповідь|odpowiedź"
    r"|odpověď|cevap|cevabı|yanıt|jawaban(?:nya)?|jawapan|svar(?:et)?|vastaus|đáp án|câu trả lời"
    r"|उत्तर|जवाब|الإجابة|الجواب|پاسخ|התשובה|απάντηση|jibu|răspuns(?:ul)?|válasz)"
)
_FOREIGN_COPULA = (
    r"(?:ist|lautet|wäre|est|serait|es|sería|é|seria|è|is|to|это|adalah|är|er|on|là|هي|هو|היא"
    r"|είναι|ni|este|je|है)"
)
_FOREIGN_BEST = (
    r"(?:corr?e[ct]+[aeo]?|corect|finale?|giusta|esatta|certa|yang benar|yang tepat|đúng|الصحيحة"
    r"|הנכונה|sahihi|más \w+|mais \w+|la plus \w+|più \w+)"
)
_NOT_ANOTHER = (
    r"(?<!\b(?:wrong|incorrect|worst|other|another|alternative|previous|earlier|original|initial"
    r"|first|tempting|your|his|her|their|second.best|next.best|least \w+|less \w+|possible"
    r"|falsche|mauvaise|неправильный|неверный) )"
)

FINAL = _before(
    rf"(?:\b(?:final|revised|corrected|updated) (?:answer|choice|decision|verdict)(?: {_COPULA})?"
    rf"|最[终終](?:答案|选择|回答)[是为為]?){_LEAD_IN}"
)
STATED = _before(
    rf"(?:{_NOT_ANOTHER}\b(?:answer|ans)(?: (?:to|for|in|here|based|from|among) [^.:\n]{{1,50}}?)?"
    rf"(?:,? {_ADVERB},?)?(?: ?{_COPULA})?"
    rf"|{_NOT_ANOTHER}\b{_FOREIGN_ANSWER}(?: {_FOREIGN_BEST})?(?: {_FOREIGN_COPULA})?"
    r"(?: (?:also|donc|daher|somit|dus|quindi))?"
    rf"|{_NOT_ANOTHER}\b(?:{_BEST}|my|selected|chosen) (?:option|choice|letter|pick|selection)"
    rf"(?: here)?(?: {_COPULA})?"
    r"|(?:^|[\n\"]|\. )(?:choice|option|selection|selected|verdict|decision|conclusion|result|label"
    r"|solution|response|output|prediction|emotion|sentiment|tl;dr)\"? ?[:=]"
    r"|(?<!错误的?)(?:答案|回答|正确的?选项|正確的?選項|答え|正解|解答|정답|답변?|คำตอบ|答(?=:))"
    r"(?:应该|應該|应当|应|就)?(?:是|为為|为|為|选|は|은|는|คือ)?"
    rf"){_LEAD_IN}"
)
CHOSEN = _before(
    rf"(?:\b(?:I|we)(?:'d|'ll|'m| would| will| am| must| have to| {_ADVERB}| going to){{0,3}} "
    r"(?:choose|chose|pick|select|say|(?:go|going|stick|sticking|stay) (?:with|for)|opt for|vote"
    r"(?: for)?|recommend|suggest|settle on|lean(?:ing)? towards?)"
    r"|(?:^|[\n.,] ?|should |so )(?:choose|pick|select|go with|going with|let's go with)"
    rf"|{_NOT_ANOTHER}\bthe (?:single )?{_BEST}(?: (?!not\b)[\w'-]+){{0,9}}?(?: {_COPULA}|:)"
    rf"|(?:^|\n|- ){_BEST}(?: \w+){{0,2}}:"
    r"|\b(?:(?:that|which|this) leaves(?: us with)?|leaving(?: only)?"
    r"|corresponds to|which is option)"
    r"|\bif (?:I (?:had|have) to|I must|forced to) \w+(?: one)?,"
    r"|\b(?:je choisis|ich wähle|elijo|escolho|scelgo|выбираю)"
    rf"|\b{_NOUN} {_FOREIGN_BEST} {_FOREIGN_COPULA}|\b(?:richtig ist|mejor opción es)"
    r"|(?<!不[会会能应该要]{0,2})(?:选择?|選擇?)|最[^\n。,不]{1,14}[是为]"
    rf"){_LEAD_IN}"
)
CHOSEN_AFTER = _after(
    rf"{_CLOSE}(?:(?:,? ?which |, )?(?:{_ADVERB} )?{_COPULA} (?:{_ADVERB} )?"
    rf"(?:(?:the (?:\w+ and )?|my )?{_BEST}(?! (?:wrong|incorrect|not|to be wrong|out|avoided"
    r"|described|distractor|alternative))"
    r"|(?:the|my) (?:final )?(?:answer|choice|pick)|the way to go|the one(?=[.!])"
    r"|the (?:one|only \w+) that fits)"
    r"|(?:fits|works|matches|captures it) (?:the )?best|best (?:fits|captures|describes|matches)"
    r"|makes the most sense|it is[.!]|wählen[.!]|ist (?:richtig|korrekt|die richtige)"
    r"|est (?:correcte?|la bonne)|[eé]s? (?:correc?t[ao]|(?:la|a) (?:\w+ )?correc?ta)"
    r"|(?:选项|项)?(?:是|为)?(?:正确|正確|最(?:佳|合适|符合|恰当|有效))|が正解|が正しい|[가이] 정답"
    r"|[—\-:(\[<←|= ]*(?:[✓✔✅☑]|(?:the )?(?:correct|best)(?: answer| choice| fit)?(?! ?\w)))"
)
CORRECTED = _before(
    r"\b(?:wait|actually|sorry|oops|typo|no(?=[,.!—])|correction|I meant?|make that|scratch that"
    r"|on (?:second thoughts?|reflection)|(?:chang|switch|revis)\w+ (?:my answer |that |it )?to)"
    rf"{_PAUSE}(?:it's|it is|it should be|it must be|it was)?{_OPEN}{_NOUN}?{_OPEN}"
)
IMPLIED = _before(
    r"(?:(?:\b(?:would|will|must|should|likely|probably|is|'s)|'d"
    rf"|'ll)(?: {_ADVERB}| to| be){{0,3}}"
    r" (?:feel|experienc)(?:e?s|e|ing)?|\b(?:feels|experiences)"
    rf"|\b(?:it|that|this|emotion|feeling)(?: {_ADVERB})? ?{_COPULA}"
    r"|\b(?:so|therefore|thus|hence|I think|I believe|points? to|in short|you should)"
    r"|所以|因此|会感到|会觉得|[→⇒👉✅✓✔]|=>|->"
    rf"){_LEAD_IN}(?:(?:deep|great|strong|profound|immense|huge|overwhelming) (?:sense of )?)?"
)
IMPLIED_AFTER = _after(rf"{_CLOSE}(?:{_ADVERB} )?(?:fits|matches|is what \w+ (?:would )?feels?)\b")
# Enough to show that a short option text or a lone letter is meant as one.
PREDICATE = _before(
    r"(?:\b(?:feel(?:s|ing)?|felt|experienc(?:e|es|ing)|be|(?<!there )is|ask me|maybe"
    r"|perhaps|probably|likely"
    r"|definitely|either|between|both|but|sondern|sino|mais|mas"
    rf"|mix(?:ture)? of)|感到|觉得|是){_LEAD_IN}"
)

REJECTED = _before(
    r"(?:(?:\b(?:not(?! only)|never|neither|nor|cannot|unlikely to|less likely to|least likely to"
    r"|hardly|nicht|pas|não|no es|не)|n't)(?: (?:be|feel|experience|choose|pick|select|say|think"
    r"|believe|go with|recommend|consider(?:ed)?|call it|because of|about|quite|necessarily|exactly"
    r"|very|at all|so|likely|really|to|that|the|answer|correct|right|best|option|choice|is|it's"
    r"|it|she|he|they|would|any|much|es|é)){0,7}"
    r"|\b(?:than|instead of|unlike|except|without|as opposed to|rul(?:e|es|ed|ing) out|avoid"
    r"|(?:eliminat|exclud)(?:e|es|ed|ing)|(?:reject|discard)(?:s|ed|ing)?|far from|no longer"
    r"|(?:any|every)thing but|against|(?:steer|stay) (?:clear of|away from))"
    r"|\bno(?: (?:reason|cause|room|basis) (?:for|to feel))?(?= \w| \ufffc)"
    r"|\b(?:wrong|incorrect|worst|least \w+)(?: \w+){0,2}(?: is| are| would be|:)"
    r"|不是|并非|而非|不选择?|排除|不会(?:感到|选择?)|不|[❌✗✘]"
    rf")(?:{_OPEN}(?:{_NOUN}s?|the|an?|la|(?:feeling|sense) of)){{0,2}}{_OPEN}"
)
REJECTED_AFTER = _after(
    rf"{_CLOSE}(?:[—\-:(|→,.?] ?){{0,2}}(?:(?:this|that|it|which|however,) ?)?(?:{_ADVERB} )?"
    rf"(?:(?:{_COPULA}|was|can be|feels) (?:{_ADVERB} |both |all |an? |the ){{0,2}})?"
    r"(?:(?:wrong|incorrect|unlikely|irrelevant|inappropriate|ruled out|eliminated|excluded"
    r"|implausible|ineffective|(?:less|least) (?:likely|\w+(?:ive|ate|ing|ful|ble)))\b|[❌✗✘])"
    rf"|{_CLOSE}(?:{_ADVERB} )?(?:(?:is|are|does|do|would|can|ca|wo|will|seems) ?(?:not|n't)"
    r"|(?:is|are|seems) (?:too|out)|makes? no sense|fails?|ist (?:falsch|nicht)|no es|n'est pas)\b"
    rf"|{_CLOSE}[—\-:|?→] ?(?:no(?! \w)|nope|not|(?:this |it )?does ?(?:not|n't))\b"
    rf"|{_CLOSE}(?:选项|项)?[:,]?[都也]?(?:是?错|不对|不正确|不符合|不合适"
    r"|では(?:な|あり)|[은는가이] 아[니닙])"
)
# Said of the line or paragraph that discusses one option of a list.
ENDORSED_ITEM = _after(
    r"[✓✔✅☑]|(?:[—\-:|.(←] ?|\n)(?:correct|yes)(?! ?\w)|\b(?:this|that|it)(?: one| option)?"
    rf"(?: {_ADVERB})? ?(?:{_COPULA} (?:{_ADVERB} )?(?:the )?(?:{_BEST}|answer)|fits|matches)\b"
    r"|\b(?:fits|matches) (?:best|perfectly|exactly|well)|\b(?:best|perfect) (?:fit|match)"
    r"|(?:[—\-:|.] ?)(?:fits|(?:the )?(?:most (?:likely|effective|appropriate)"
    r"|best))\b|[:,](?:正确|符合)|最符合"
)
RESERVATION = _after(
    r"\b(?:but|if|only|somewhat|partly|partially|however|though|when|not (?:the|a|as))\b|不正确"
)

# Someone else's answer, an earlier one, or one for a different case.
DISTANCED = _before(
    r"\b(?:(?:some|many|others|people|one|you)(?: people)? (?:might|may|could|often"
    r"|(?<!you )(?:would|will)) (?:\w+ly )?(?:say|think|argue|assume|expect|pick|choose|guess"
    r"|believe|answer|suggest)|tempt(?:ing|ed)|I (?:thought|said)|whether"
    r"|(?:start|begin)(?:ing)? with|let's (?:look at|consider|examine|check)|looking at"
    r"|you(?:'ve| have)? (?:said|mentioned|told|suggested|wrote|think|thought|shared)"
    r"|you(?:'re| are| must| may| might| often| sometimes| be){0,2} (?:feel|feeling|felt)"
    r"|(?:not|n't) (?:sure|certain|say|tell|confirm|claim)|(?:wrong|incorrect|mistake) to)\b"
    rf"(?:(?!\band\b|,){_SAME_THOUGHT})*?"
    r"|\b(?:at first|initially|originally|previously|for example|e\.g\.|format|otherwise"
    rf"|(?:{_IF}|had (?:she|he|they|it))\b[^.!?\n]*?(?:would|'d))(?!\w){_SAME_THOUGHT}*?"
)
DISTANCED_AFTER = _after(
    rf"{_CLOSE}(?:(?:would|might|could)\b[^.;\n\ufffc]{{0,60}}? (?:if|had|but)\b"
    r"|(?:only )?if \w+(?: \w+)? (?:had|were)\b|at first\b|initially\b|(?:is|seems) tempting"
    r"|(?:is|was) (?:a )?(?:common|tempting|distractor|trap))"
)
CONDITIONAL = _before(
    rf"(?:^|[.;\n] ?)(?:(?:while|although|though)\b[^.;,\n]*?|{_IF}\b{_SAME_THOUGHT}*?)"
)
CONDITIONAL_AFTER = _after(rf"{_CLOSE},? ?(?:only )?(?:if|unless)\b(?! I | you (?:want|ask))")
QUESTION_AFTER = _after(r"(?:(?! because|,|;|—)[^.!。\n]){0,60}\?")
CONTRAST = _before(r"\b(?:but|however|then|yet|later|ultimately|more|also|or)\b[^.!?\n]*?")

_RETRACTION = (
    r"\b(?:scratch that|I take (?:that|it) back|I was wrong|my mistake"
    r"|I made (?:a mistake|an error)"
    r"|that(?:'s| is| was)(?: wrong| incorrect| not right| not correct|n't right)|that can't be"
    r"|never mind|I misread)|不对[,。]|我错了"
)
RECONSIDERS = _after(
    rf"(?P<retracts>{_RETRACTION})"
    r"|\b(?:wait(?= ?[,.!…—\-:]| no\b| \ufffc)|hold on|on (?:second thoughts?|reflection)|oops"
    r"|(?:upon|after|on) (?:further|closer|reflect\w+|review\w*)|reconsider\w*|correction|edit:"
    r"|re-?reading|looking (?:at it )?(?:again|more closely)"
    r"|thinking (?:about it )?(?:again|more)|I meant?\b|make that|(?:chang|switch|revis)"
    r"\w+ (?:my (?:answer|mind)|to)|warte|moment,|attendez|espera)|等等[,。!]|更正|重新考虑|いや,"
    r"|(?P<mild>(?:^|(?<=[.!?\n—,-] ?))(?:actually|hmm+|sorry,|no[,—])(?!\w))"
)

LINE_START = _before(
    rf"(?:^|\n)[ >#•|+\-—✅✓✔❌✗👉]*+(?:\d{{1,2}}[.)] )?{_OPEN}(?:{_NOUN} ?{_OPEN})?"
)
LINE_END = _after(r"""[ "')\]>.!。|]*+(?:です|입니다)?[.。]?(?:\n|\Z)""")
CLAUSE_END = _after(
    rf"{_CLOSE}(?:[.,;:!?。\n(|—]|-(?!\w)|\Z|(?:because|since|as|given|due|for sure|here)\b"
    r"|です|입니다|[^\w\s\ufffc'/=+*×÷<>^%])"
)
SENTENCE_START = _before(rf"(?:^|[.!?:;。\n—]){_OPEN}")
WALKTHROUGH = _after(
    r"\b(?:each|every|all|the) (?:of the )?(?:options?|choices?)(?: in turn| one by one)?[:.]"
    r"|\b(?:options|choices)(?: are)?:|one by one|逐一|各个?选项"
)
OTHER_OPTIONS = _after(
    r"\b(?:other (?:option|choice|answer)s|the others|why not|the rest)\b|其他选项"
)
JOINER = _after(
    rf"{_CLOSE}(?:(?:[,.;]? ?\(?(?:or|and/or|oder|ou|或者?是?|还是|または|или)"
    r"|,? ?(?:and|nor|und|et|y|o|e|as well as|和|与|と|и)|[,/&+]|(?=[ (]*+\Z))"
    r"(?:,? (?:maybe|possibly|perhaps|also|even|else|both|some))?"
    r"|[,(] ?(?:maybe|possibly|perhaps))"
    rf"{_OPEN}(?:{_NOUN}{_OPEN})?"
)
BUT_AFTER = _after(rf"{_CLOSE},? ?but\b")
COMMENT_AFTER = _after(
    rf"{_CLOSE}(?:\w+ly )?(?:\w{{2,}}(?<!a|s|i|u)s|is|was|has|would|could|might|may|can|will)\b"
)
VERB_AFTER = _after(rf"{_CLOSE}(?:is|isn't|does|doesn't|would|wouldn't|seems|being|has|can't)\b")
