"""Compares an answer with a short reference, such as a name, a label, or yes or no."""

import re
from collections.abc import Collection, Sequence

from abreast.checks.scoring import statements
from abreast.checks.scoring.phrases import fold_phrase, list_phrases
from abreast.checks.scoring.statements import ALTERNATIVE_WORDS
from abreast.checks.scoring.text import fold_text, format_list, iter_matches, normalize_text
from abreast.checks.scoring.verdict import Verdict

_BOOLEANS = {
    **dict.fromkeys(("yes", "true", "ja", "oui", "si", "是", "是的", "对", "はい"), True),
    **dict.fromkeys(("no", "false", "nein", "non", "否", "不是", "不对", "いいえ"), False),
}
# "No" is a determiner before a word, as in "no doubt".
_OTHER_BOOLEANS = "|".join(sorted(_BOOLEANS.keys() - {"no", "non", "si"}))
_BOOLEAN_PATTERN = re.compile(
    rf"(?<!\w)(?:(?:no|non|si)(?! (?!or\b)\w)|{_OTHER_BOOLEANS})(?![\w-])"
)
_LABEL_SEPARATOR = r"(?:,? or |, ?| ?[/|] ?)"
_LABEL_LIST_PATTERN = re.compile(rf"(?<![\w-])[\w-]++(?:{_LABEL_SEPARATOR}[\w-]++)+")
_ALTERNATIVE_BEFORE = re.compile(
    rf"{ALTERNATIVE_WORDS}(?<!maybe)(?<!perhaps)(?<!possibly) ?(?:the |maybe |perhaps )?\Z"
)
_ALTERNATIVE_AFTER = re.compile(rf"[ (]*{ALTERNATIVE_WORDS}")
# "Mumbai (or Bombay)" and "is called a crossbar or cross stroke" give another name of one answer.
_ALIAS_AFTER = re.compile(rf" ?\(or (?!{ALTERNATIVE_WORDS}|is it\b)[^()?]+\)")
_ALIAS_BEFORE = re.compile(r"\b(?:called|known as|termed) (?:(?:the|an?) )?(?:(?:\w+ ){1,3}or )?\Z")
_DENIAL_AFTER = re.compile(
    r" (?:is|was|are|were)(?: not|n't) (?:the|it|correct|right)\b"
    r"| is (?:wrong|incorrect)|ではな|ではありま"
)


def score_short_answer(
    answer: str, references: Sequence[str], prompt: str, is_truncated: bool
) -> Verdict:
    """Pass if the stated answer, or else the whole text, asserts one of `references`."""
    text = statements.prepare_answer(answer)
    phrases = {phrase: reference for reference in references for phrase in list_phrases(reference)}
    if not any(" " in phrase for phrase in phrases):  # "billing_refund" is not "billing".
        text = re.sub(r"(?<=[^\W_])_(?=[^\W\d_])", "", text)
    stated = None
    for statement, form in statements.find_statements(text)[:1]:
        stated = statement
        if form == "sentence":
            stated = statements.remove_justification(statements.get_first_sentence(statement))
        elif form == "label":
            stated = statement.partition("\n\n")[0]
    if is_truncated and not stated:  # Any later sentence may be unfinished reasoning.
        text = statements.get_first_sentence(text)
    if not any(re.search(r"\w", reference) for reference in references):
        return _score_symbols(stated or text, references)
    if phrases.keys() <= _BOOLEANS.keys():
        return _score_boolean(stated or text, {_BOOLEANS[phrase] for phrase in phrases})
    extracted = stated and statements.remove_bold_marks(stated).strip(" .")
    if label := _find_other_label(stated or text, [*phrases], prompt):
        return Verdict(False, f'It gives "{label}", not {format_list(references)}.', label)
    # A question that the answer repeats asserts nothing, even if it names the reference.
    sentences = statements.split_sentences(stated or text)
    asserted = [item for item in sentences if not (item.endswith("?") and item in prompt)]
    folded, reason = fold_phrase(" ; ".join(asserted)), "It does not give"
    for phrase, reference in phrases.items():
        for start in iter_matches(folded, phrase):
            end = start + len(phrase)
            before = folded[max(0, start - 60) : start]
            if statements.is_negated(folded, start) or _DENIAL_AFTER.match(folded, end):
                reason = "It denies"
            elif _has_alternative(before, folded[end : end + 60], [*phrases]):
                reason = "It is ambiguous, because it offers an alternative to"
            else:
                return Verdict(
                    True, f"It gives {format_list([reference])}.", extracted or reference
                )
    return Verdict(False, f"{reason} {format_list(references)}.", extracted)


def can_be_paraphrased(references: Sequence[str], prompts: Sequence[str]) -> bool:
    """Return False for yes or no, symbols, digits, and labels that one of `prompts` lists."""
    phrases = {phrase for reference in references for phrase in list_phrases(reference)}
    return (
        any(character.isalpha() for reference in references for character in reference)
        and not phrases <= _BOOLEANS.keys()
        and not any(_list_labels(prompt, phrases) for prompt in prompts)
    )


def _list_labels(prompt: str, phrases: Collection[str]) -> set[str]:
    """Return the items of each list in `prompt` that has one of `phrases`."""
    matches = _LABEL_LIST_PATTERN.findall(fold_text(prompt[:2000]).replace("'", ""))
    label_sets = (set(re.split(_LABEL_SEPARATOR, match)) for match in matches)
    return {label for labels in label_sets if not labels.isdisjoint(phrases) for label in labels}


def _find_other_label(text: str, phrases: Sequence[str], prompt: str) -> str | None:
    """Return a wrong label that opens `text`, if `prompt` lists it beside one of `phrases`."""
    opening = re.match(
        rf"[\w-]+(?:{_LABEL_SEPARATOR}[\w-]+)*(?=[.:!]| [-(]|\Z)|[\w-]+(?=,)",
        fold_text(text.partition("\n")[0][:200]),
    )
    others = (
        [word for word in re.split(_LABEL_SEPARATOR, opening[0]) if word not in phrases]
        if opening
        else []
    )
    labels = _list_labels(prompt, phrases) if others else ()
    return next((str(word) for word in others if word in labels), None)


def _has_alternative(before: str, after: str, phrases: Sequence[str]) -> bool:
    """Return whether "or" joins the match to something that is not another right answer."""
    if _ALIAS_AFTER.match(after) or _ALIAS_BEFORE.search(before):
        return False
    if match := _ALTERNATIVE_AFTER.match(after):
        return not any(phrase in after[match.end() :] for phrase in phrases)
    return bool(_ALTERNATIVE_BEFORE.search(before)) and not any(item in before for item in phrases)


def _score_symbols(text: str, references: Sequence[str]) -> Verdict:
    """Compare the last run of symbols as a whole, because symbols have no word boundaries."""
    expected = {"".join(normalize_text(reference).split()) for reference in references}
    # Punctuation delimits a run, unless a reference contains it.
    delimiters = "".join({*".,:;!`'\"\x02\x03。"} - {*"".join(expected)})
    runs = (run.strip(f"{delimiters} \n") for run in reversed(re.findall(r"\W+", text)))
    extracted = next(filter(None, runs), None)
    if extracted and "".join(extracted.split()) in expected:
        return Verdict(True, f"It gives {format_list([extracted])}.", extracted)
    return Verdict(False, f"It does not give {format_list(references)}.", extracted)


def _score_boolean(text: str, accepted: set[bool]) -> Verdict:
    """Read the word that opens the answer, or else those in its last or any sentence."""
    sentences = [fold_text(item) for item in statements.split_sentences(text) if item[-1] != "?"]
    opening = sentences[:1] if sentences and _BOOLEAN_PATTERN.match(sentences[0]) else []
    opening = [re.split(r"[,:;](?! ?or\b)| - ", sentence)[0] for sentence in opening]
    for part in (*opening, *sentences[-1:], " ; ".join(sentences)):
        words = {
            _BOOLEANS[match[0]] != statements.is_negated(part, match.start()): (
                "not " * statements.is_negated(part, match.start()) + match[0]
            )
            for match in _BOOLEAN_PATTERN.finditer(part)
        }
        extracted = ", ".join(words.values())
        if len(words) > 1:
            return Verdict(False, "It is ambiguous, because it gives both answers.", extracted)
        if words:
            passed = words.keys() <= accepted
            relation = "as expected" if passed else "the opposite of the expected answer"
            return Verdict(passed, f'It answers "{extracted}", {relation}.', extracted)
    return Verdict(False, "Neither yes nor no could be extracted from it.")
