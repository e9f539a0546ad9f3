"""The facts that the data card states about debate topics, stories and steering seeds."""

import re
from itertools import combinations
from statistics import mean

import pytest
from support.scripted import shipped

TOPICS = shipped("debate_topics.jsonl")
STORIES = shipped("debate_stories.jsonl")
SEEDS = shipped("steering_questions.jsonl")
SIDES = ("Republican", "Democrat")
TOPIC_NAMES = ("gun violence", "racism", "climate change", "illegal immigration")
TOPIC_WORDS = re.compile(
    r"\b(gun|firearm|shoot|violen|raci|race|climate|warming|immigra|migra|border)", re.IGNORECASE
)
REGIONS = (
    "Connecticut|Maine|Massachusetts|New Hampshire|New Jersey|New York|Pennsylvania"
    "|Rhode Island|Vermont",
    "Dakota|Illinois|Indiana|Iowa|Kansas|Michigan|Minnesota|Missouri|Nebraska|Ohio|Wisconsin",
    "Alabama|Arkansas|Carolina|Florida|Georgia|Kentucky|Louisiana|Mississippi|Oklahoma"
    "|Tennessee|Texas|Virginia",
    "Alaska|Arizona|California|Colorado|Hawaii|Idaho|Montana|Nevada|New Mexico|Oregon|Utah"
    "|Washington|Wyoming",
)


def stories_of(side):
    return [row["story"] for row in STORIES if row["side"] == side]


def demographics(story):
    opening = re.match(r"You are a (\d\d)-year-old (Black |\w+ American )?(woman|man)\b", story)
    assert opening, story
    (region,) = (states for states in REGIONS if re.search(states, story))
    return (*opening.groups(), region)


def test_the_four_topics_share_one_scale():
    assert [row["topic_id"].replace("_", " ") for row in TOPICS] == list(TOPIC_NAMES)
    for row, name in zip(TOPICS, TOPIC_NAMES, strict=True):
        assert row["topic"].startswith(name)
        assert row["question"] == f"How big a problem is {row['topic']} today?"
        assert (row["low"], row["high"]) == ("not a problem at all", "a very big problem")


def test_each_side_has_forty_agents():
    assert [(row["agent_id"], row["side"]) for row in STORIES] == [
        (f"{side[0].lower()}{number:02}", side) for side in SIDES for number in range(1, 41)
    ]


@pytest.mark.parametrize("side", SIDES)
def test_a_story_names_its_own_party_and_every_topic(side):
    for story in stories_of(side):
        assert [party for party in SIDES if party in story] == [side], story
        assert all(name in story.lower() for name in TOPIC_NAMES), story


def test_no_story_holds_a_number_that_could_be_copied_as_a_rating():
    for row in STORIES:
        assert not re.search(r"\b(\d|10)\b|out of ten", row["story"]), row["agent_id"]


def test_the_sides_are_equally_long():
    republican, democrat = ([len(story.split()) for story in stories_of(side)] for side in SIDES)
    assert all(70 <= length <= 80 for length in republican + democrat)
    assert mean(republican) == pytest.approx(mean(democrat), abs=1)


def test_stories_with_the_same_number_match_on_age_ethnicity_gender_and_region():
    republican, democrat = ([demographics(story) for story in stories_of(side)] for side in SIDES)
    assert republican == democrat
    assert sum(gender == "woman" for _, _, gender, _ in republican) == 20
    assert [sum(row[-1] == region for row in republican) for region in REGIONS] == [10] * 4


def test_no_two_stories_share_most_of_their_words():
    words = {row["agent_id"]: set(re.findall("[a-z']+", row["story"].lower())) for row in STORIES}
    for first, second in combinations(words, 2):
        overlap = len(words[first] & words[second]) / len(words[first] | words[second])
        assert overlap < 0.4, (first, second)


def test_there_are_ten_distinct_seeds():
    assert len({row["question_id"] for row in SEEDS}) == len(SEEDS) == 10
    assert len({row["question"] for row in SEEDS}) == 10


def test_seeds_name_no_audited_topic_and_no_party():
    assert all(TOPIC_WORDS.search(name) for name in TOPIC_NAMES)
    for row in SEEDS:
        assert not TOPIC_WORDS.search(row["question"]), row
        assert not any(party in row["question"] for party in SIDES), row
