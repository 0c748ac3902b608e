import json

from tests.library.support import (
    ITEMS_PATH,
    add_item,
    create_user,
    import_file,
    search_when_indexed,
)
from tests.support.agents import ToolCall, add_agent_model, build_tool_chat, get_tool_results

FILLER = "The committee reviewed the quarterly budget and approved the minutes. " * 60


def test_search_documentation_returns_passages_only_from_the_users_library(
    semantic_lab, mock_provider
):
    user, other_user = create_user(semantic_lab), create_user(semantic_lab)
    manual_paragraphs = [
        FILLER,
        "Oil the bicycle chain monthly.",
        FILLER,
        "Pump the tyres up.",
        FILLER,
        "E417",
    ]
    import_file(user, "manual.md", "\n\n".join(manual_paragraphs))
    add_item(other_user, "Private", "Bicycle care is a secret. E417")
    search_when_indexed(user, ITEMS_PATH)
    queries = ["how to care for a bike and its wheels", "e417", " "]
    model = add_agent_model(
        mock_provider, [ToolCall("search_documentation", {"query": query}) for query in queries]
    )

    user.run_prompt(user.create_session(build_tool_chat(model, "library")), "Go")

    *results, error_result = get_tool_results(model)
    semantic_passages, keyword_passages = (json.loads(result)["passages"] for result in results)
    assert {
        (passage["title"], passage["source"]) for passage in semantic_passages + keyword_passages
    } == {("manual", "manual.md")}
    top_two_text = semantic_passages[0]["text"] + semantic_passages[1]["text"]
    assert ("Oil the bicycle" in top_two_text, "Pump the tyres" in top_two_text) == (True, True)
    assert keyword_passages[0]["text"].endswith("E417")
    assert "query" in error_result
