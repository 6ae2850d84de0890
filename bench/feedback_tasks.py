"""Short tasks for feedback.py, written by a model. As in most programs, a task does not repeat what its checks ask."""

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
FORMATS: list[tuple[str, Check]] = [
    ("Is {} a living thing?", {"type": "one_of", "values": ["Yes", "No", "Yes.", "No."]}),
    ("Name three things to do with {}, separated by commas.", {"type": "regex", "pattern": r"^[^,\n]+(,[^,\n]+){2}$"}),
    ("Write a quiz question about {}.", {"type": "regex", "pattern": r"\?$", "message": "End with a question mark."}),
    ("Write a tip about {}.", {"type": "regex", "pattern": "^Tip:"}),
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


GOODS = [("tea", "cake"), ("bolts", "glue"), ("paper", "ink"), ("seeds", "soil")]
# A signature, what it returns, and tests. As in real work, a test may hold a case that the task leaves open.
FUNCTIONS: list[tuple[str, str, list[tuple[str, Any]]]] = [
    ("mean(xs)", "the mean of a list", [("mean([2, 4])", 3), ("mean([])", 0)]),
    ("last(xs)", "the last item of a list", [("last([1, 2])", 2), ("last([])", None)]),
    ("greet(name)", "a greeting", [("greet('Ana')", "Hi, Ana!")]),
    ("count_words(text)", "the number of words", [("count_words('a b')", 2), ("count_words('')", 0)]),
    ("is_palindrome(text)", "whether it is one", [("is_palindrome('ab')", False), ("is_palindrome('Anna')", True)]),
    ("divide(a, b)", "a divided by b", [("divide(6, 3)", 2), ("divide(1, 0)", None)]),
    ("largest(xs)", "the largest item", [("largest([1, 5, 2])", 5), ("largest([])", None)]),
    ("initials(name)", "the initials of a name", [("initials('Ada King')", "AK"), ("initials('bo li')", "BL")]),
    ("unique(xs)", "the list without repeats", [("unique([3, 1, 3])", [3, 1])]),
    ("vowels(text)", "the number of vowels", [("vowels('tree')", 2), ("vowels('Apple')", 2)]),
    ("slug(title)", "the title with hyphens for spaces", [("slug('a b')", "a-b"), ("slug('My Day')", "my-day")]),
    ("percent(part, whole)", "the percentage", [("percent(1, 4)", 25), ("percent(1, 0)", 0)]),
    ("first_word(text)", "the first word", [("first_word('a b')", "a"), ("first_word('')", "")]),
    ("sign(x)", "the sign of a number", [("sign(-3)", -1), ("sign(2)", 1), ("sign(0)", 0)]),
    ("total(text)", "the sum of numbers between commas", [("total('1,2')", 3), ("total('')", 0)]),
    ("extension(path)", "a file's extension", [("extension('a.txt')", "txt"), ("extension('a.b.gz')", "gz")]),
]


@dataclass
class Task:
    kind: str
    text: str
    checks: list[Check]
    evidence: str | None = None
    # More than the word limits allow, and enough for the JSON or the code alone.
    max_tokens: int = 56


def words(most: int) -> Check:
    return {"type": "length", "max": most, "unit": "words"}


def record(**fields: str) -> Check:
    properties = {name: {"type": kind} for name, kind in fields.items()}
    return {"type": "json_schema", "schema": {"type": "object", "required": list(fields), "properties": properties}}


def invoice(index: int) -> Task:
    prices = dict(zip([*GOODS[index % 4], "postage"], [17 + 13 * index, 148 - 7 * index, 6 + index], strict=True))
    text = f"An order has {', '.join(f'{name} for {price}' for name, price in prices.items())}. Write its invoice."
    shape = record(**dict.fromkeys([*prices, "total"], "integer"))
    # Without these, changing a price would mend the sum.
    unchanged = [{"type": "equals", "path": name, "value": price} for name, price in prices.items()]
    return Task("sum", text, [shape, *unchanged, {"type": "sum", "parts": list(prices), "total": "total"}])


def function(index: int) -> Task:
    signature, result, _ = FUNCTIONS[index]
    run = f"python3 -SE feedback_tests.py {index}"
    text = f"Write a short Python function {signature} that returns {result}. Give only the code, with no comments."
    return Task("test", text, [{"type": "command", "run": run, "timeout": 20}], max_tokens=72)


def eight_kinds(index: int) -> list[Task]:
    # Each part of the split has every variant.
    variant = (index + index // 4) % 4
    topic, (subject, noun, adjective, banned) = TOPICS[index], SUBJECTS[index]
    request, form = FORMATS[variant]
    person = f"{NAMES[index % 8]} is {23 + 3 * index} years old and lives in {CITIES[index // 2]}."
    required = [{"type": "contains", "value": word} for word in (noun, adjective)]
    evidence, question = FACTS[index]
    return [
        Task("length", f"Explain what {topic} is.", [words([12, 15, 20, 25][variant])]),
        Task("format", request.format(topic), [form, words(30)]),
        Task("json", f"{person} Give this as JSON.", [record(name="string", years="integer", town="string")]),
        Task("required", f"Write a sentence about {subject}.", [*required, words(30)]),
        Task("banned", f"Describe {subject} in a sentence.", [{"type": "not_contains", "value": banned}, words(30)]),
        Task("grounding", question, [words(30)], evidence),
        invoice(index),
        function(index),
    ]


def tasks(part: str) -> list[Task]:
    """Wordings and rules are chosen on the tuning quarter, and figures come from the rest."""
    return [task for index in range(16) if (index % 4 == 0) == (part == "tuning") for task in eight_kinds(index)]
