"""The HTTP layer below Pydantic AI: one transport, and a stream reader for each protocol."""
