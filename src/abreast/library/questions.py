"""Keeps the question of an FAQ entry with its answer, which is meaningless without it."""

_QUESTION_MARKS = ("?", "？", "؟")


def is_question(text: str) -> bool:
    return text.rstrip().endswith(_QUESTION_MARKS)


def prepend_question(question: str, answer: str) -> str:
    """Put `question` on the line before `answer`, unless `answer` is blank or quotes it."""
    words = " ".join(question.split())
    if not answer.strip() or words in " ".join(answer[: 4 * len(question)].split()):
        return answer
    return f"{question.strip()}\n{answer.strip()}"
