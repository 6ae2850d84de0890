"""A small support service: a stored history, retrieval, a tool with a side effect, a fallback, and a grounded stream.

    python support_service.py --model openai --fallback anthropic
    curl -N localhost:8000/customers/u7 -d 'My lamp arrived broken.'

Each line of the reply is JSON. Show each `text`, clear it at a `restart`, and replace it with the final `answer`.
"""

import argparse
import json
import logging
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from remand import Agent, ToolContext

ARTICLES = [
    "A broken lamp is replaced for free within 30 days of delivery.",
    "Shipping takes 3 to 5 working days.",
    "A refund reaches your card within 10 days of the return.",
]
TABLES = """
    CREATE TABLE IF NOT EXISTS messages (customer TEXT, message TEXT);
    CREATE TABLE IF NOT EXISTS tickets (id INTEGER PRIMARY KEY, call TEXT UNIQUE, customer TEXT, summary TEXT);
    CREATE VIRTUAL TABLE IF NOT EXISTS articles USING fts5(text, tokenize = porter);
    DELETE FROM articles;
"""


@dataclass
class Customer:
    id: str
    database: sqlite3.Connection


def open_ticket(summary: str, context: ToolContext[Customer]) -> str:
    """Opens a ticket, so that a person looks into the customer's problem."""
    # The model is not asked who the customer is, so it cannot open a ticket for another.
    with context.deps.database as database:
        values = (context.key, context.deps.id, summary)
        ticket = database.execute("INSERT INTO tickets (call, customer, summary) VALUES (?, ?, ?)", values)
    return f"Ticket {ticket.lastrowid} is open."


def search(database: sqlite3.Connection, question: str) -> list[str]:
    words = " OR ".join(f'"{word}"' for word in re.findall(r"\w{4,}", question)) or '""'
    return [text for (text,) in database.execute("SELECT text FROM articles(?) ORDER BY rank LIMIT 2", [words])]


def answer(agent: Agent[str], customer: Customer, question: str) -> Iterator[dict[str, object]]:
    database = customer.database
    stored = database.execute("SELECT message FROM messages WHERE customer = ? ORDER BY rowid", [customer.id])
    history, asked = [json.loads(message) for (message,) in stored], {"role": "user", "content": question}

    evidence = search(database, question)
    with agent.stream([*history, asked], evidence=evidence, deps=customer, metadata={"user": customer.id}) as stream:
        for event in stream:
            if event.type == "text":
                yield {"text": event.text}
            elif event.type in ("restart", "tool"):
                yield {"restart": True}

    result = stream.result
    with database:
        rows = [(customer.id, json.dumps(message)) for message in [asked, *result.new_messages]]
        database.executemany("INSERT INTO messages VALUES (?, ?)", rows)
    yield {"answer": result.text, "status": result.status, "model": result.model}


def serve(agent: Agent[str], path: str, port: int) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(TABLES)
        database.executemany("INSERT INTO articles VALUES (?)", [[article] for article in ARTICLES])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            question = self.rfile.read(int(self.headers.get("content-length", 0))).decode().strip()
            if not question:
                return self.send_error(400, "Send the customer's message as the body")
            self.send_response(200)
            self.send_header("content-type", "application/x-ndjson")
            self.end_headers()
            # A tool runs on a thread of its own.
            with closing(sqlite3.connect(path, check_same_thread=False)) as database:
                for line in answer(agent, Customer(self.path.rpartition("/")[2], database), question):
                    self.wfile.write(json.dumps(line).encode() + b"\n")

    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--fallback", required=True)
    parser.add_argument("--database", default="support.sqlite")
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()

    logging.basicConfig(level=logging.INFO)
    agent = Agent(
        model=options.model,
        fallback=options.fallback,
        system="You answer the customers of a lamp shop, in one short sentence.",
        temperature=0,
        max_tokens=200,
        retries=1,
        tools=[open_ticket],
        ground_on_tools=True,
        fallback_answer="I am not sure. Please write to our support team.",
    )
    serve(agent, options.database, options.port)


if __name__ == "__main__":
    main()
