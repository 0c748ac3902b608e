"""Reviewers, their queues, and the evidence that people's votes and labels give."""
