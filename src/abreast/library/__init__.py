"""Context items and suggested prompts, with search over both and over session history."""
