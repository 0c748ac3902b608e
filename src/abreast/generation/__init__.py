"""The one path from a set-up and a conversation to an answer, for chats, cells and judges."""
