CHOICES = ["Cusco", "Lima", "La Paz", "Quito"]
OPTIONS = "A. Cusco\nB. Lima\nC. La Paz\nD. Quito"
PROMPT = f"What is the capital of Peru?\n{OPTIONS}"
ANSWERS_OF_B = [
    "B",
    "b",
    "(B)",
    "B.",
    "B) Lima",
    "**B. Lima**",
    "Answer: B",
    "ANSWER: $B$",
    "answer: b",
    r"\boxed{\text{B}}",
    '{"answer": "B"}',
    "The correct answer is **(B) Lima**, not A.",
    "The answer is B because A and C are in the mountains.",
    "The answer is B, and C is wrong.",
    "The correct answer is:\n\nB. Lima\n\nA is a former capital.",
    "A good guess is B.",
    "I think it is B.",
    "I would choose option B over option C.",
    "Option A is incorrect. Option B is correct. Option C is wrong.",
    "A is wrong, but B is correct.",
    "Lima",
    "A city on the coast, Lima, is the capital.",
    "It is Lima, not Cusco.",
    "The answer is Lima.",
    "B. Cusco was the capital of the Incas.",
    f"{PROMPT}\n\nAnswer: B",
    f"{OPTIONS}\n\nSo the capital is Lima.",
    "A: Cusco - incorrect\nB: Lima - correct\nC: La Paz - incorrect\nD: Quito - incorrect",
    "The answer is A. Wait, no. The answer is B.",
    "答案是B。",
    "A项错误，故选Ｂ。",
    "正解はBです。",
]
AMBIGUOUS_ANSWERS = [
    PROMPT,
    "What is the capital of Peru? (A) Cusco (B) Lima (C) La Paz (D) Quito",
    "A: Cusco\nB: Lima\nC: La Paz\nD: Quito",
    "A or B",
    "The answer is B or A.",
    "The answer is (A) Cusco or (B) Lima.",
    "Answer: A, B",
    "Either Lima or Cusco.",
    "Answer: A. Lima",
    "The answer is not B.",
    "A difficult question.",
    "The answer is a city in Peru.",
    "I cannot say.",
    "",
]


def test_choice_is_extracted_from_letters_and_option_texts(scorer):
    rows = [(text, letter, letter == "B") for text in ANSWERS_OF_B for letter in "AB"]
    rows += [(text, letter, False) for text in AMBIGUOUS_ANSWERS for letter in "AB"]
    rows += [("Answer: C", "A", False), ("A", "A", True), ("The answer is A because", "A", True)]
    assert scorer.list_mismatches("choice", rows, prompt=PROMPT, choices=CHOICES) == []
    assert scorer.list_mismatches("auto", rows, prompt=PROMPT) == []


def test_expected_choice_may_be_text_or_several_letters(scorer):
    rows = [
        ("B", "Lima", True),
        ("B", "(b)", True),
        ("Answer: C and A", "A, C", True),
        ("答案：AC", "AC", True),
        ("Answer: A or C", "A, C", False),
        ("Answer: A", "AC", False),
        ("B", "Bogotá", None),
    ]
    assert scorer.list_mismatches("choice", rows, prompt=PROMPT) == []


def test_final_answer_outside_the_options_selects_none(scorer):
    rows = [
        ("Option B is on the coast. So the answer is (F).", "B", False),
        ("Option B is on the coast. Answer: none of the above.", "B", False),
        ("The answer is none of these. The closest option is B.", "B", True),
    ]
    assert scorer.list_mismatches("choice", rows, prompt=PROMPT) == []


def test_option_texts_may_look_like_letters_or_numbers(scorer):
    rows = [("The answer is B cells.", "C", True), ("It needs vitamin C.", "A", True)]
    assert scorer.list_mismatches("choice", rows, choices=["Vitamin C", "T cells", "B cells"]) == []
    rows = [("The answer is 12.", "B", True), ("2 * 6 = 12\nSo it is 12.", "B", True)]
    assert scorer.list_mismatches("choice", rows, choices=["2", "12", "120"]) == []
