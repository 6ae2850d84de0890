"""Makes up records, and answers that report them with some values wrong.

The written cases have few examples of one value among many like it, and a program can make those without limit.
"""

from __future__ import annotations

import datetime
import json
import random
import string
from collections.abc import Iterator
from dataclasses import dataclass

from cases import Answer, Span

FIRST_NAMES = "Ana Bjorn Chen Dara Emeka Farah Goran Hana Ivo Jun Kofi Lena Mateo Noor Olga Pavel Rosa Sven Tariq Uma"
LAST_NAMES = "Abara Brandt Costa Dubois Eklund Fischer Gupta Haddad Ito Jansen Kovac Lindo Moreau Novak Okoye Petrov"
CITIES = "Austin Bergen Cork Denver Essen Ghent Leeds Lyon Nagoya Osaka Perth Porto Quito Tampa Turin Utrecht"
TRADES = "Foods Freight Labs Metals Media Print Supply Systems Textiles Works"
CURRENCIES = {"USD": "$", "EUR": "€", "GBP": "£"}
# Each field is a name and its kind. A kind with a bar is a choice of words.
SCHEMAS = {
    "order": "status=pending|shipped|delivered|cancelled customer=person recipient=person placed_on=date "
    "delivery_date=date subtotal=money shipping_fee=money quantity=count gift_wrap=flag ship_to=city",
    "booking": "guest=person check_in=date check_out=date room_type=single|double|suite nightly_rate=money "
    "deposit=money adults=count children=count breakfast=flag refundable=flag city=city",
    "trip": "origin=city destination=city date=date departure_time=time arrival_time=time fare=money "
    "seat_class=standard|first|sleeper seats_left=count bags=count insurance=flag traveller=person",
    "ticket": "status=open|escalated|resolved priority=low|normal|urgent reporter=person assignee=person "
    "opened=date due=date replies=count billable=flag queue=billing|network|accounts",
    "payment": "payer=company payee=company amount=money fee=money sent_on=date settled_on=date "
    "method=credit_card|gift_card|bank_transfer recurring=flag reference=code",
    "appointment": "patient=person clinician=person date=date start_time=time end_time=time copay=money "
    "location=city confirmed=flag visit_type=video|in_person|phone",
    "shipment": "sender=company consignee=company pickup_city=city delivery_city=city pickup_date=date pallets=count "
    "declared_value=money freight_charge=money tracking_number=code signature_required=flag",
}
OPENINGS = ("Here are the details:", "Here is what I found:", "Thanks for waiting. This is what we have on file:", "")
CLOSINGS = (
    "Please let me know which one you would like to go ahead with.",
    "Please confirm that these details are correct (yes/no).",
    "If you need anything else, just ask. Have a good day!",
    "Would you like to make any changes?",
    "Let me know how you'd like to proceed.",
    "Gerne!",
    "Merci !",
    "",
)


@dataclass(frozen=True)
class Value:
    """A value as a tool stores it, and as a person would write it."""

    stored: str | float | bool
    written: str


class Draft:
    """An answer being written, with the places of its errors."""

    def __init__(self) -> None:
        self.text = ""
        self.unsupported: list[Span] = []

    def add(self, before: str, value: str = "", after: str = "", *, is_wrong: bool = False) -> None:
        """Appends a value with the words around it."""
        start = len(self.text) + len(before)
        self.text += before + value + after
        self.unsupported += [(start, start + len(value))] if is_wrong else []


def answers(count: int) -> Iterator[Answer]:
    """A faithful answer and a faulty twin for each of `count` made-up cases."""
    for seed in range(count):
        write = _invoice if seed % 4 == 0 else _lookup
        for error_rate in (0.0, 0.5):
            # Both twins draw the same numbers, so they differ only in their errors.
            evidence, turns, draft = write(random.Random(seed), error_rate)
            yield Answer(f"records-{seed}", "records", "", evidence, turns, draft.text, "", draft.unsupported, [])


def _value(kind: str, rng: random.Random) -> Value:
    if kind == "date":
        day = datetime.date(2025, 1, 1) + datetime.timedelta(rng.randrange(700))
        spellings = (f"{day:%B} {day.day}, {day.year}", f"{day.day} {day:%B}", day.isoformat())
        return Value(day.isoformat(), rng.choice(spellings))
    if kind == "time":
        at = datetime.time(rng.randrange(24), rng.choice((0, 0, 15, 30, 45)))
        return Value(at.isoformat(), rng.choice((f"{at:%H:%M}", f"{at:%I:%M %p}".lstrip("0"))))
    if kind == "money":
        amount = rng.choice((rng.randrange(10, 2000), rng.randrange(500, 90000) / 100))
        return Value(amount, f"${amount:,}" if isinstance(amount, int) else f"${amount:,.2f}")
    if kind == "count":
        return Value(count := rng.randrange(10), str(count))
    if kind == "flag":
        return Value(flag := rng.random() < 0.5, "Yes" if flag else "No")
    if "|" in kind:
        return Value(word := rng.choice(kind.split("|")), word.replace("_", " ").capitalize())
    text = {
        "code": "".join(rng.choices(string.ascii_uppercase, k=3) + rng.choices(string.digits, k=rng.randint(3, 4))),
        "person": f"{rng.choice(FIRST_NAMES.split())} {rng.choice(LAST_NAMES.split())}",
        "company": f"{rng.choice(LAST_NAMES.split())} {rng.choice(TRADES.split())}",
        "city": rng.choice(CITIES.split()),
    }[kind]
    return Value(text, text)


def _lookup(rng: random.Random, error_rate: float) -> tuple[list[str], list[tuple[str, str]], Draft]:
    """A tool returns some records, and the answer lists their fields."""
    thing = rng.choice(list(SCHEMAS))
    schema = [field.split("=") for field in SCHEMAS[thing].split()]
    kinds = {name: kind for name, kind in schema if rng.random() < 0.7} or dict(schema)
    codes = [_value("code", rng).written for _ in range(rng.randint(1, 3))]
    records = {code: {name: _value(kind, rng) for name, kind in kinds.items()} for code in codes}
    stored = [{f"{thing}_id": code} | {name: it.stored for name, it in records[code].items()} for code in codes]
    turns = [
        ("user", rng.choice((f"Can you pull up my {thing}s?", f"what's on {thing} {codes[0]}", "Yes, go ahead."))),
        ("call", f'{rng.choice(("get", "search", "list"))}_{thing}s {{"account": "{_value("code", rng).written}"}}'),
        ("result", json.dumps(stored if len(stored) > 1 else stored[0])),
    ]
    draft, style = Draft(), rng.choice(("list", "list", "lines", "sentences"))
    draft.add(rng.choice(OPENINGS) + "\n\n")
    for number, code in enumerate(rng.sample(codes, min(2, len(codes))), 1):
        headings = (f"{number}. **{thing.title()} {code}**\n", f"### {thing.title()} ID: {code}\n")
        draft.add("" if style == "sentences" else rng.choice(headings))
        for name in rng.sample(list(kinds), min(len(kinds), rng.randint(2, 4))):
            right, label = records[code][name], name.replace("_", " ")
            alike = [it for record in records.values() for key, it in record.items() if kinds[key] == kinds[name]]
            other = rng.choice([*alike, *alike, _value(kinds[name], rng)])
            is_wrong = rng.random() < error_rate and other.stored != right.stored
            before, after = {
                "list": (f"   - **{label.title()}:** ", "\n"),
                "lines": (f"- {label.capitalize()}: ", "\n"),
                "sentences": (f"{thing.title()} {code} shows {label} as ", ". "),
            }[style]
            draft.add(before, (other if is_wrong else right).written, after, is_wrong=is_wrong)
        draft.add("\n")
    draft.add(rng.choice(CLOSINGS))
    return [], turns, draft


def _invoice(rng: random.Random, error_rate: float) -> tuple[list[str], list[tuple[str, str]], Draft]:
    """An invoice as text, and the answer is its fields as JSON."""
    seller, buyer, contact, number = (_value(kind, rng).written for kind in ("company", "company", "person", "code"))
    issued, terms = datetime.date(2025, 1, 1) + datetime.timedelta(rng.randrange(700)), rng.choice((14, 30, 45, 60))
    due = issued + datetime.timedelta(terms)
    currency, other_currency = rng.sample(list(CURRENCIES), 2)
    net, is_paid = rng.randrange(2000, 900000) / 100, rng.random() < 0.5
    tax = round(net * rng.choice((0.05, 0.1, 0.2)), 2)
    total, phone = round(net + tax, 2), f"{rng.randrange(201, 990)}555{rng.randrange(100, 200):04}"
    dated = rng.choice(("%d-%b-%y", "%B %d, %Y", "%d %b %Y", "%Y-%m-%d", "%d.%m.%Y"))
    money = rng.choice((CURRENCIES[currency] + "{:,.2f}", "{:,.2f} " + currency, currency + " {:.2f}")).format
    unpaid = ("Status: open", "Status: unpaid", "Payment outstanding", "Status: overdue", f"Balance due {money(total)}")
    paid = ("Status: paid", "PAID IN FULL", "Status: settled", "Payment received, thank you", f"Balance due {money(0)}")
    lines = [
        rng.choice(("{}", "From: {}", "Supplier: {}", "Issued by {}")).format(seller),
        rng.choice(("Tel. ({}) {}-{}", "Phone {}-{}-{}")).format(phone[:3], phone[3:6], phone[6:]),
        rng.choice(("Invoice {}", "INVOICE No. {}", "Invoice # {}")).format(number),
        f"{rng.choice(('Date', 'Issued', 'Invoice date'))}: {issued:{dated}}",
        f"{rng.choice(('Bill to', 'Customer', 'Sold to', 'To'))}: {buyer}, attn. {contact}",
        f"Subtotal {money(net)}\n{rng.choice(('Tax', 'VAT'))} {money(tax)}\nTotal {money(total)}",
        rng.choice((f"Terms: Net {terms}", f"Payable within {terms} days", f"Due: {due:{dated}}")),
        rng.choice(paid if is_paid else unpaid),
    ]
    fields = {
        rng.choice(("vendor", "seller", "supplier_name")): (seller, buyer),
        rng.choice(("customer", "buyer", "bill_to")): (buyer, seller),
        "invoice_number": (number, _value("code", rng).written),
        rng.choice(("date", "issue_date")): (str(issued), str(rng.choice((due, issued - datetime.timedelta(1))))),
        "due_date": (str(due), str(rng.choice((issued, due + datetime.timedelta(9))))),
        "currency": (currency, other_currency),
        "tax": (tax, net),
        "total": (total, rng.choice((net, round(total + 90, 2)))),
        rng.choice(("paid", "is_paid")): (is_paid, not is_paid),
        "phone": (f"+1{phone}", f"+1{phone[:-4]}0{rng.randrange(200, 300)}"),
    }
    draft = Draft()
    for at, (name, sides) in enumerate(fields.items()):
        is_wrong = rng.random() < error_rate and sides[0] != sides[1]
        draft.add(f'{", " if at else "{"}"{name}": ', json.dumps(sides[is_wrong]), is_wrong=is_wrong)
    draft.add("}")
    return ["\n".join(lines)], [("user", rng.choice(("Extract the invoice as JSON.", "Parse this.")))], draft
