"""The MCP server that research_plan.rs searches, on the official Python SDK."""

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

NOTES = [
    "Tomatoes need 6 hours of sun a day.",
    "Tomatoes need a pot of 20 litres.",
    "Tomatoes are planted out after the last frost.",
    "Basil is sown indoors in April.",
]

server = MCPServer("library")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def search(query: str) -> str:
    """Finds the gardening notes that hold any word of the query."""
    words = [word for word in query.lower().split() if len(word) > 3]
    found = [note for note in NOTES if any(word in note.lower() for word in words)]
    return "\n".join(found) or "Nothing was found."


if __name__ == "__main__":
    server.run()
