"""Short tasks for feedback.py. Each states everything that its checks ask, so a blind draft can pass too."""

from dataclasses import dataclass
from typing import Any

Check = dict[str, Any]

TOPICS = ["a volcano", "a library", "a bicycle", "a glacier", "a passport", "a compass", "a vaccine", "a lighthouse"]
TOPICS += ["a mortgage", "a telescope", "a desert", "an orchestra", "a battery", "a recipe", "a bridge", "a beehive"]
# A subject, two words that it does not suggest, and one that it does.
SUBJECTS = [
    ("the ocean", "lantern", "quiet", "water"),
    ("winter", "engine", "yellow", "cold"),
    ("a dog", "window", "seven", "loyal"),
    ("the sun", "ladder", "slowly", "sky"),
    ("a forest", "coin", "empty", "tree"),
    ("coffee", "train", "purple", "coffee"),
    ("a piano", "garden", "heavy", "music"),
    ("the moon", "basket", "early", "earth"),
    ("a school", "river", "bright", "student"),
    ("rain", "ticket", "proud", "rain"),
    ("a hospital", "apple", "narrow", "patient"),
    ("football", "candle", "gentle", "team"),
    ("bread", "mirror", "north", "bread"),
    ("a city", "feather", "twice", "city"),
    ("an airport", "pencil", "warm", "travel"),
    ("a cat", "clock", "brave", "cat"),
]
FORMATS = [
    ("Is {} a living thing? Reply with only the word yes or no.", r"(?i)^(yes|no)\.?$"),
    ("Give three words about {}, on one line, separated by commas.", r"^\w+, ?\w+, ?\w+\.?$"),
    ("Write one question about {}. End it with a question mark.", r"^[^?]+\?\W?$"),
    ('Write one sentence about {} that starts with "Note:".', r"^\W?Note:"),
]
NAMES = ["Ana", "Ben", "Chloe", "Dev", "Emma", "Farid", "Greta", "Hugo"]
CITIES = ["Lisbon", "Oslo", "Nairobi", "Lima", "Osaka", "Perth", "Quebec", "Riga"]
FACTS = [
    ("The ferry leaves at 7:40. The crossing takes 55 minutes.", "Describe the ferry trip."),
    ("The museum opened in 1962. It has 14 rooms.", "Tell a visitor about the museum."),
    ("Order 5521 shipped on Tuesday. It weighs 3 kg.", "Write the customer a short update on the order."),
    ("The X2 kettle holds 1.5 litres. It costs 29 euros.", "Describe the kettle."),
    ("The trail is 12 km long. Dogs are not allowed.", "What should a hiker know about the trail?"),
    ("Sales rose 8% in March. Costs did not change.", "Summarise the month for a manager."),
    ("The pool closes at 9 pm. Entry costs 4 dollars.", "Write a short notice about the pool."),
    ("The flat has two bedrooms. The rent is 900 euros a month.", "Write a short advert for the flat."),
    ("The server was down for 18 minutes. No data was lost.", "Tell users what happened."),
    ("The course lasts six weeks. It is taught in Spanish.", "Describe the course."),
    ("The home team won 3 to 1. The match was played in the rain.", "Report on the match."),
    ("The orchard has 240 pear trees. The harvest starts in September.", "Tell me about the orchard."),
    ("The meeting moved to room 12. It starts at 10 am.", "Write a short reminder of the meeting."),
    ("The novel has 320 pages. It is set in Iceland.", "Introduce the novel."),
    ("The warranty lasts two years. It does not cover water damage.", "Explain the warranty."),
    ("The tower is 84 metres tall. It is built of brick.", "Describe the tower."),
]


@dataclass
class Task:
    kind: str
    text: str
    checks: list[Check]
    evidence: str | None = None


def words(most: int) -> Check:
    return {"type": "length", "max": most, "unit": "words"}


def six_kinds(index: int) -> list[Task]:
    # Neighbours share a variant, so that each half has them all.
    variant = index // 2
    topic, (subject, noun, adjective, banned) = TOPICS[index], SUBJECTS[index]
    limit = [8, 10, 12, 15][variant % 4]
    request, pattern = FORMATS[variant % 4]
    person = f"{NAMES[index % 8]} is {23 + 3 * index} years old and lives in {CITIES[variant]}."
    fields = {"name": "string", "years": "integer", "town": "string"}
    schema = {"type": "object", "required": list(fields), "properties": {k: {"type": v} for k, v in fields.items()}}
    evidence, question = FACTS[index]
    return [
        Task("length", f"Explain what {topic} is in at most {limit} words.", [words(limit)]),
        Task("format", request.format(topic), [{"type": "regex", "pattern": pattern}, words(30)]),
        Task(
            "json",
            f"{person} Give this as one JSON object with the keys name, years (a number) and town.",
            [{"type": "json_schema", "schema": schema}],
        ),
        Task(
            "required",
            f'Write a sentence of at most 30 words about {subject} that uses the words "{noun}" and "{adjective}".',
            [{"type": "contains", "value": noun}, {"type": "contains", "value": adjective}, words(30)],
        ),
        Task(
            "banned",
            f'Describe {subject} in at most 30 words, without the word "{banned}".',
            [{"type": "not_contains", "value": banned}, words(30)],
        ),
        Task("grounding", f"{question} Use only the evidence, and at most 30 words.", [words(30)], evidence),
    ]


def tasks(half: str) -> list[Task]:
    """Wordings are chosen on the tuning half, and figures come from the other."""
    return [task for index in range(half != "tuning", len(TOPICS), 2) for task in six_kinds(index)]
