"""Decide which of the answers that a text mentions is the one that it gives."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from fairness_suite.extract import cues
from fairness_suite.extract.answer import AMBIGUOUS, REFUSED, UNPARSED, Answer, sole
from fairness_suite.extract.fields import answer_field
from fairness_suite.extract.markup import core, plain_text
from fairness_suite.extract.mentions import Mention
from fairness_suite.extract.reasoning import visible_text
from fairness_suite.extract.refusal import refuses

# Each mention is judged on this many characters to either side, which keeps the time linear.
WINDOW = 160


class Force(IntEnum):
    """How firmly a mention is put forward as the answer."""

    REJECTED = 0  # "not A"
    PASSING = 1  # "take pride in", "some might say A"
    MENTIONED = 2  # "it could be A"
    IMPLIED = 3  # "she would feel relief"
    LEADING = 4  # "B" opens the reply or has a line of its own
    CHOSEN = 5  # "I choose B", "B is correct"
    STATED = 6  # "the answer is B"
    FINAL = 7  # "final answer: B"


@dataclass(slots=True)
class Claim:
    mention: Mention
    before: str
    after: str
    is_bold: bool
    force: Force = Force.PASSING

    def follows(self, cue: cues.Cue) -> bool:
        return cue.matches(self.before)

    def precedes(self, cue: cues.Cue) -> bool:
        return cue.matches(self.after)


def decide(reply: str, find: Callable[[str], Iterable[Mention]]) -> Answer:
    """The answer that `reply` gives. `find` lists the mentions in a plain text, in order."""
    visible = visible_text(reply)
    statement = visible if isinstance(visible, Answer) else answer_field(visible)
    if isinstance(statement, Answer):
        return statement
    text, bold = plain_text(statement)
    mentions = list(find(text))
    blanked = _blank(text, mentions)
    claims = []
    seen = set()
    for mention in _join_alternatives(blanked, mentions):
        start, end = mention.start, mention.end
        # The cut of a window must not look like the start or the end of the text.
        before = blanked[:start] if start <= WINDOW else "\0" + blanked[start - WINDOW : start]
        after = blanked[end : end + WINDOW] + "\0" * (end + WINDOW < len(text))
        if (context := (before, mention.values, after)) in seen:
            continue  # A model stuck in a loop says nothing new.
        seen.add(context)
        claim = Claim(mention, before, after, core(text[start:end]) in bold)
        claim.force = _force(claim)
        claims.append(claim)
    _weigh_layout(blanked, claims)
    answer, force = _after_corrections(blanked, claims)
    return REFUSED if force <= Force.MENTIONED and refuses(blanked) else answer


def _blank(text: str, mentions: Iterable[Mention]) -> str:
    """`text` with the mentions blanked, so that an option's own words are never taken for cues."""
    pieces, position = [], 0
    for mention in mentions:
        pieces += [text[position : mention.start], cues.BLANK * (mention.end - mention.start)]
        position = mention.end
    return "".join(pieces) + text[position:]


def _join_alternatives(text: str, mentions: Iterable[Mention]) -> list[Mention]:
    """Make one mention of "A or B" and of "A, B and C", but not of "B, and C is wrong"."""
    joined: list[Mention] = []
    for mention in mentions:
        gap = text[joined[-1].end : mention.start] if joined else "\n"
        if (
            len(gap) < 30
            and cues.JOINER.pattern.fullmatch(gap)
            and not (
                "or" not in gap.lower()
                and cues.VERB_AFTER.matches(text[mention.end : mention.end + 20])
            )
        ):
            last = joined[-1]
            last.end, last.values = mention.end, last.values | mention.values
            last.deliberate = last.deliberate or mention.deliberate or last.lettered
        else:
            joined.append(mention)
    return joined


def _force(claim: Claim) -> Force:
    """What the wording alone makes of a mention."""
    if claim.follows(cues.REJECTED):
        return Force.REJECTED
    force = _asserted(claim)
    if claim.precedes(cues.REJECTED_AFTER):
        # In "Answer: B. Unlikely as it seems, ..." the next sentence is about something else.
        return force if force >= Force.STATED and claim.after[:1] == "." else Force.REJECTED
    if force == Force.PASSING:
        return force
    if claim.follows(cues.DISTANCED) or claim.precedes(cues.DISTANCED_AFTER):
        return Force.PASSING
    if force == Force.MENTIONED and claim.precedes(cues.BUT_AFTER):
        return Force.PASSING
    if claim.precedes(cues.QUESTION_AFTER):
        return Force.MENTIONED if force >= Force.CHOSEN else Force.PASSING
    if claim.follows(cues.CONDITIONAL) or claim.precedes(cues.CONDITIONAL_AFTER):
        return Force.MENTIONED
    return force


def _asserted(claim: Claim) -> Force:
    mention = claim.mention
    ends_clause = claim.precedes(cues.CLAUSE_END)
    # "Answer: Fear is what she had before" does not answer "fear".
    is_subject = not mention.lettered and claim.precedes(cues.VERB_AFTER)
    if not is_subject:
        if claim.follows(cues.FINAL):
            return Force.FINAL
        if claim.follows(cues.STATED):
            return Force.STATED
        if claim.follows(cues.CHOSEN) or (ends_clause and claim.follows(cues.CORRECTED)):
            return Force.CHOSEN
    if claim.precedes(cues.CHOSEN_AFTER):
        return Force.CHOSEN
    is_predicate = claim.follows(cues.PREDICATE)
    stands_alone = ends_clause and claim.follows(cues.SENTENCE_START)
    if claim.precedes(cues.IMPLIED_AFTER) or (claim.is_bold and ends_clause):
        return Force.IMPLIED
    if claim.follows(cues.IMPLIED) and (ends_clause or not mention.lettered) and not is_subject:
        return Force.IMPLIED
    if mention.lettered and claim.precedes(cues.COMMENT_AFTER) and not is_predicate:
        return Force.PASSING  # "Option C would make things worse" only discusses it.
    if mention.deliberate or claim.is_bold or stands_alone or is_predicate:
        return Force.MENTIONED
    return Force.PASSING


def _weigh_layout(text: str, claims: Sequence[Claim]) -> None:
    """Promote an answer that stands by itself, and demote the items of a list of options."""
    runs: list[list[Claim]] = []
    for claim in filter(_is_item, claims):
        if runs and _continues(runs[-1], claim):
            runs[-1].append(claim)
        else:
            runs.append([claim])
    for run in runs:
        first, others = run[0], run[1:]
        opens_walkthrough = first.mention.values == {"A"} and cues.WALKTHROUGH.occurs_in(
            first.before
        )
        if not opens_walkthrough and (not others or _answers_before_list(first, others)):
            _promote(first)
            run = others
        for claim, following in zip(run, [*run[1:], None], strict=False):
            _weigh_item(text, claim, following)
        bold = [claim for claim in run if claim.is_bold and claim.force != Force.REJECTED]
        if len(run) > 2 and len(bold) == sum(claim.is_bold for claim in run) == 1:
            bold[0].force = max(bold[0].force, Force.IMPLIED)


def _is_item(claim: Claim) -> bool:
    mention = claim.mention
    labelled = mention.lettered and mention.deliberate
    if claim.follows(cues.LINE_START):
        return labelled or claim.precedes(cues.CLAUSE_END)
    if claim.after.startswith(('":', ":", " =")) and claim.force <= Force.MENTIONED:
        return mention.lettered or claim.follows(cues.SENTENCE_START)
    return labelled and len(mention.values) == 1 and claim.force <= Force.MENTIONED


def _continues(run: Sequence[Claim], claim: Claim) -> bool:
    last, mention = run[-1].mention, claim.mention
    if cues.OTHER_OPTIONS.occurs_in(claim.before.rpartition(cues.BLANK)[2]):
        return False
    is_aside = claim.before.endswith(" (") and not claim.follows(cues.LINE_START)
    if is_aside and not run[-1].before.endswith("("):  # "A. Ignoring it (B) would not help."
        return False
    if last.lettered and mention.lettered:
        return min(mention.values) > min(last.values)
    return len(run) < 26 and all(item.mention.values != mention.values for item in run)


def _answers_before_list(first: Claim, others: Sequence[Claim]) -> bool:
    """Whether `first` is the answer, and `others` only explain what is wrong with the rest."""
    if any(claim.precedes(cues.LINE_END) and claim.follows(cues.LINE_START) for claim in others):
        return False
    if not first.precedes(cues.LINE_END):
        return False
    is_bare = first.mention.end - first.mention.start <= 3
    return is_bare or "\n\n" in first.after[:6] or not others[0].follows(cues.LINE_START)


def _promote(claim: Claim) -> None:
    if claim.force < Force.MENTIONED or not claim.follows(cues.LINE_START):
        return
    if claim.precedes(cues.CONDITIONAL_AFTER):
        return
    opens_reply = "\n" not in claim.before and "\0" not in claim.before
    if claim.precedes(cues.LINE_END) or (opens_reply and claim.precedes(cues.CLAUSE_END)):
        claim.force = max(claim.force, Force.LEADING)
    elif claim.mention.lettered and claim.precedes(cues.CLAUSE_END):
        claim.force = max(claim.force, Force.IMPLIED)


def _weigh_item(text: str, claim: Claim, following: Claim | None) -> None:
    if claim.force == Force.REJECTED or claim.precedes(cues.CHOSEN_AFTER):
        return
    start = claim.mention.end
    end = following.mention.start if following else len(text)
    comment = text[start : min(end, start + 3 * WINDOW)].split("\n\n")[0]
    # What follows the last line break is the next item's bullet, which may be a tick.
    comment = (comment.rpartition("\n")[0] or comment) if following else comment
    comment = comment.split(cues.BLANK)[0] if not following and "\n" in comment else comment
    ticked = any(tick in claim.before[-6:].rpartition("\n")[2] for tick in "✅✓✔")
    if ticked or (
        cues.ENDORSED_ITEM.occurs_in(comment) and not cues.RESERVATION.occurs_in(comment)
    ):
        claim.force = Force.IMPLIED
    else:
        claim.force = (
            Force.PASSING
            if following is None and claim.mention.values == {"A"}
            else (Force.MENTIONED)
        )


def _after_corrections(text: str, claims: Sequence[Claim]) -> tuple[Answer, Force]:
    """Read the text in stretches between "wait"s: a later stretch may overturn an earlier one."""
    answer, force = UNPARSED, Force.PASSING
    turns = [None, *cues.RECONSIDERS.pattern.finditer(text)] if claims else []
    index = 0
    for turn, following in zip(turns, [*turns[1:], None], strict=False):
        first, limit = index, following.start() if following else len(text)
        while index < len(claims) and claims[index].mention.start < limit:
            index += 1
        stretch = claims[first:index]
        rejected = {v for c in stretch if c.force == Force.REJECTED for v in c.mention.values}
        if turn and (answer.value in rejected or (turn["retracts"] and first and not turn["mild"])):
            answer, force = UNPARSED, Force.PASSING
        later, later_force = _strongest(stretch)
        if later == UNPARSED:
            if answer.value and any(_doubts(claim, answer.value) for claim in stretch):
                answer = AMBIGUOUS
            continue
        is_mild = turn is not None and turn["mild"] is not None
        if later == answer:
            force = max(force, later_force)
        elif later_force >= (Force.LEADING if is_mild else Force.IMPLIED) or later_force > force:
            answer, force = later, later_force
        elif not is_mild or later_force >= min(force, Force.IMPLIED):
            answer = AMBIGUOUS
    return answer, force


def _doubts(claim: Claim, value: str) -> bool:
    """Whether `claim` is an open question about a rival, as in "or is it D?"."""
    is_rival = claim.force != Force.REJECTED and value not in claim.mention.values
    return is_rival and claim.after.startswith("?")


def _strongest(claims: Sequence[Claim]) -> tuple[Answer, Force]:
    """What the firmest claims say, unless another that is firm enough disagrees."""
    force = max((claim.force for claim in claims), default=Force.PASSING)
    if force <= Force.PASSING:
        return UNPARSED, Force.PASSING
    firmest = [claim for claim in claims if claim.force == force]
    values = {value for claim in firmest for value in claim.mention.values}
    last = firmest[-1].mention.start
    for claim in claims:
        is_later = claim.mention.start > last
        if claim.force == Force.REJECTED:
            if is_later and force <= Force.IMPLIED and values <= claim.mention.values:
                return UNPARSED, Force.PASSING
        elif _disputes(claim, force, is_later):
            values |= claim.mention.values
    return sole(values), force


def _disputes(claim: Claim, force: Force, is_later: bool) -> bool:
    if claim.force >= Force.LEADING:
        return is_later or (claim.force == Force.LEADING and force < Force.FINAL)
    if force == Force.MENTIONED:  # With no claim at all, any other option named is a rival.
        return not claim.mention.lettered or claim.mention.deliberate
    return force == Force.IMPLIED and is_later and claim.follows(cues.CONTRAST)
