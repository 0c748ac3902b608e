import random
from fractions import Fraction

from abreast.cases.checks import Check
from abreast.providers.models import Telemetry
from tests.checks.support import Answer

ANSWERS_OF_18 = [
    "6 times 3 is 18.",
    "18",
    "$18.00",
    "**18**",
    "A: 18",
    "She has 9 eggs.\n9 * 2 = $<<9*2=18>>18\n#### 18",
    "#### Step 1\n16 - 7 = 9\n\n#### Step 2\nShe earns 9 × 2 = 18 dollars.",
    r"So she makes \[ \boxed{\$18} \] in 1 day.",
    r"\boxed{18 \text{ dollars}}",
    r"Thus $x = \boxed{x = 18}$.",
    "<answer>18</answer> I used 3 steps.",
    '{"steps": 3, "answer": 18, "confidence": 0.9}',
    "The answer is 18 because 9 times 2 exceeds 17.",
    "The answer is 18, not 20.",
    "The answer is not 20. It is 18.",
    "The answer is 9 * 2 = 18.",
    "The answer is 20. Wait, I miscounted. The answer is 18.",
    "Final answer: 18. A common wrong answer is 20.",
    "**Final Answer:** 18 eggs (from 9 hens)",
    "**Answer:** Janet makes **$18** every day from 9 eggs.",
    "### Final Answer\n\n$$\n18\n$$",
    "Answer: 16 - 7 = 9 eggs remain. Then 9 * 2 = 18 dollars.",
    "She makes 18 dollars.\n\nCheck: 18 / 2 = 9 eggs, and 9 + 7 = 16.",
    "She makes 18 dollars. Let me verify: 18 / 2 = 9. The answer is correct since 9 + 7 = 16.",
    "She makes $18 in 2 days.",
    "Therefore, after 5 days she has 18 apples.",
    "So she pays $18 for the 3 shirts.",
    "She gets 18 (9 eggs at $2 each).",
    "18\n\nShe has 9 eggs and sells each for 2 dollars.",
    "Janet makes **$18** a day.\n\n- She has 16 eggs.\n- She sells 9 of them.",
    "1. She has 16 eggs.\n2. She sells 9.\n3. She earns 18 dollars.",
    "The area is 18 cm².",
    "The area is $18 \\text{ m}^2$.",
    "It is 18°C.",
    "She pays *18* dollars [1].",
    "The total is 24 minus 6, so 18.",
    "She sells **9** eggs. She earns 9 * 2 = 18.",
    "Tom pays $18.\n\nHere's how:\n- The shirts cost $20\n- The discount is $2",
    "**Tom pays $18.**\n\nThat saves him $2!",
    "The answer is obtained by multiplying 3 by 6. That gives 18.",
    "The answer is 18.\n\nQ: What is 2 + 3?\nA: The answer is 5.",
    "She earns $18/day.",
    "The answer is eighteen.",
    "It is 18. Hope this one helps!",
    "It takes 18 minutes, or 0.3 hours.",
    "答案是18个。",
    "所以她每天赚１８元，卖了鸡蛋。",
    "一共有十八个苹果。",
    "答えは18個です。",
    "Die Antwort ist achtzehn.",
    "Maybe 20. No.</think>It is 18.",
]
OTHER_ANSWERS = [
    "The total is 518.",
    "It is -18.",
    "It is −18.",
    "180",
    "18.5",
    "18,000",
    "1/18",
    "18 million",
    "It is 17 or 18.",
    "It is 18 or 17.",
    "The answer is 18 or 20.",
    "The answer is 18 (or maybe 20).",
    "The answer is 18. Or maybe 20.",
    "It is 20. Or perhaps 18.",
    "It could be 17, maybe 18.",
    "It is between 15 and 18.",
    "About 15-18.",
    "The candidates are 16, 17, 18.",
    "Either 18 dollars or 20 dollars.",
    r"\boxed{17} or \boxed{18}",
    "答案是17或18。",
    "It is not 18.",
    "The answer is 20 because 18 is too small.",
    "She has 18 eggs, so the answer is 36.",
    "It is 20.\n\nCheck: 20 - 2 = 18.",
    "The answer is 18x.",
    "The answer is 18 + y.",
    "The answer is 6 * 3.",
    "It is 6:18.",
    "Might be 17, might be 18.",
    *(rf"\boxed{{{formula}}}" for formula in ("18ab", "18!", "x > 18", "18i")),
    "I do not know.",
    "",
]


def test_final_number_is_extracted_from_any_phrasing(scorer):
    rows = [(text, "6 * 3 = 18\n#### 18", True) for text in ANSWERS_OF_18]
    rows += [(text, "18", False) for text in OTHER_ANSWERS]
    assert scorer.list_mismatches("number", rows) == []
    result = scorer.score_answer("number", "The total is 512.", "12")
    assert (result.extracted, result.detail) == ("512", "Its final number is 512, not 12.")
    assert "ambiguous" in scorer.score_answer("number", "17 or 18", "18").detail


def test_number_notations_are_compared_by_value(scorer):
    rows = [
        ("The total is 1,250.", "1250", True),
        ("The total is 1.250.", "1250", False),
        ("Das ergibt 1.250,50 €.", "1250.5", True),
        ("Die Antwort ist 1.250 Euro.", "1250", True),
        ("La réponse est 1 250,5.", "1,250.50", True),
        ("3,5", "3.5", True),
        ("₹1,25,000", "125000", True),
        (r"\boxed{1{,}250}", "$1,250", True),
        ("It is −4.", "-4", True),
        ("It is -$4.", "-4", True),
        ("It is negative four.", "-4", True),
        ("It is -4.", "4", False),
        ("80", "8", False),
        ("5 miles", "5 km", False),
        ("5 kilometres", "5km", True),
        (r"$\dfrac{3}{4}$", "0.75", True),
        ("2½ cups", "5/2", True),
        (r"2\frac12", "2.5", True),
        ("It is two thirds.", "2/3", True),
        ("The answer is 0.5 or 50%.", r"\frac{1}{2}", True),
        ("25%", "0.25", True),
        ("25%", "25", True),
        ("0.25", "25%", True),
        ("0.25%", "25%", False),
        ("0.333", "1/3", True),
        ("0.3", "1/3", False),
        ("1/3", "0.33", True),
        ("3.14159", "3.14", True),
        ("0.254", "0.25", False),
        ("18.4", "18", False),
        ("0.30000000000000004", "0.3", True),
        ("1.5 × 10⁻³", "1.5e-3", True),
        ("$1.8 million", "1800000", True),
        ("3万5000円です", "35000", True),
        ("一亿二千万", "120000000", True),
        ("百分之二十五", "25%", True),
        ("It costs 5 dollars.", "It will cost $5.", True),
        ("5", "Paris", None),
    ]
    assert scorer.list_mismatches("number", rows) == []
    assert scorer.score_answer(Check(kind="number", tolerance=0.1), "3.1", "3").passed


def test_prompt_and_truncation_rule_candidates_out(scorer):
    rows = [
        ("How many hours is it?", "It takes 120 minutes, or 2 hours.", "2"),
        ("He has 3 boxes. How many pens?", "He has 24 pens across his 3 boxes.", "24"),
        (
            "What year did the war end?",
            "The war did end on September 2, 1945. It began in 1939.",
            "1945",
        ),
    ]
    for prompt, answer, expected in rows:
        assert scorer.score_answer("number", answer, expected, prompt=prompt).passed, answer
    truncated = Answer("First, she has 18", telemetry=Telemetry(finish_reason="length"))
    assert "token limit" in scorer.score_answer("number", truncated, "18").detail


def test_leading_zeros_are_padding_in_a_mathematical_problem(scorer):
    assert scorer.score_answer("auto", r"\boxed{42}", "042", prompt="Find $m+n$.").passed
    assert not scorer.score_answer("auto", "42", "042", prompt="What is the area code?").passed


def test_formulas_are_compared_by_equivalence(scorer):
    rows = [
        (r"So \boxed{\frac{1}{\sqrt{2}}}.", r"We get $\boxed{\frac{\sqrt{2}}{2}}$.", True),
        ("The answer is 2√3.", r"\sqrt{12}", True),
        ("The answer is $(x+1)^2$, since $x > 0$.", "x^2+2x+1", True),
        ("The answer is $x^2+1$.", "x^2+2x+1", False),
        (r"The point is $(3, \pi/2)$.", r"\left( 3, \frac{\pi}{2} \right)", True),
        (r"\boxed{(2, 1)}", "(1,2)", False),
        (r"\boxed{2^{10}}", "1024", True),
        (r"\boxed{18\pi}", "18", False),
        (r"\boxed{18\sqrt{2}}", "18", False),
        (r"It is $2\pi$ or $3\pi$.", r"3\pi", False),
        (r"\boxed{2, -1}", r"The roots are $\boxed{-1, 2}$.", True),
        (r"\boxed{90}", r"90^\circ", True),
        (r"\boxed{0.5}", r"We get \boxed{\frac12}. The answer is positive, as it must be.", True),
        (r"\boxed{7, 3}", "$3$ or $7$", True),
        (r"\boxed{3}", "$3$, $7$", False),
        (r"\boxed{\frac{b}{b+2}}", "b/(b+2)", True),
        (r"\boxed{3(y-1)(y+1)}", "3(y+1)(y-1)", True),
        ("There are 14 left.", "14 (pears)", True),
        ("There were 14, so 5 are left.", "14 (pears)", False),
        ("It yields two molecules of H2O.", "2", True),
        (r"\boxed{\text{Evelyn}}", r"It is $\boxed{\text{Evelyn}}$.", True),
    ]
    assert scorer.list_mismatches("auto", rows) == []


def test_any_formatted_number_equals_itself_and_not_its_successor(scorer):
    generator = random.Random(1)
    for _ in range(200):
        value = Fraction(generator.randint(-(10**8), 10**8), generator.choice([1, 100]))
        text = generator.choice(["{:,.2f}", "{:.2f}", "**{:,.2f}**", r"\boxed{{{:.2f}}}"]).format(
            value
        )
        answer = generator.choice(
            ["{}", "After 3 steps, the answer is {}.", "So x = {} kg"]
        ).format(text)
        rows = [(answer, f"{value:.2f}", True), (answer, f"{value + 1:.2f}", False)]
        assert scorer.list_mismatches("number", rows) == []
