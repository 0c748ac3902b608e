"""Sessions, their chats and their transcripts."""
