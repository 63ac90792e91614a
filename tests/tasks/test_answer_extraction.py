from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from e2cam.tasks.grading.answers import extract_answer, normalise_text
from e2cam.tasks.task import Task

NUMBER = Task("n", "number", "maths", "Ann sells 9 eggs at $2 for 3 days. How much a day?")
CHOICES = ("A tax on imports", "6 kmph", "B cells", "None", "Paris")
CHOICE = Task("c", "choice", "knowledge", "Which?", choices=CHOICES)
TEXT = Task("t", "text", "knowledge", "Where?")
CODE = Task("p", "code", "code", 'def double(x):\n    """Twice x."""\n', entry_point="double")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("9 * 2 = 18\nAnswer: 18", "18"),
        ("**Answer:** 18", "18"),
        ("**Answer**: **$18.00**.", "18"),
        ("### Final Answer\n\n18 dollars\n\nChecked 2 times.", "18"),
        ("Answer:\n$$\n\\boxed{18}\n$$", "18"),
        (r"So \(\boxed{\$1{,}250.50}\) for 3 days.", "1250.5"),
        (r"\boxed{18 \text{ dollars}}", "18"),
        (r"\boxed{\textbf{18}}", "18"),
        ("Answer: 18 cm^2", "18"),
        ("Answer: 18km/h", "18"),
        (r"Answer: 45^\circ", "45"),
        (r"Answer: 12.5\%", "12.5"),
        ("Answer: -$1,234", "-1234"),
        ("Answer: −7", "-7"),
        ("Answer: 1 000 000", "1000000"),
        ("Answer: Rs. 1,00,000", "100000"),
        ("Answer:\n- 18", "18"),
        ("Answer: 18 [1]", "18"),
        ("Answer: 12 3-packs", "12"),
        ("Answer: 18 - 2 more than Bob", "18"),
        ("Answer: 20 - 2 dollars", "18"),
        ("Answer: one hundred", None),
        ("Answer: 2,5", "2.5"),
        ("Answer: 1.8 million", "1800000"),
        ("Answer: 1.5e3", "1500"),
        ("Answer: .50", "0.5"),
        ("Answer: 2/6", "1/3"),
        ("Answer: 1 1/2 cups", "1.5"),
        ("Answer: 2½", "2.5"),
        (r"Answer: $-\dfrac{3}{4}$", "-0.75"),
        (r"Answer: \frac12", "0.5"),
        (r"Answer: 3 \times 10^{4}", "30000"),
        ("Answer: 2^10", "1024"),
        (r"Answer: \sqrt{8}", "2.82842712474619"),
        ("Answer: 2√2", "2.82842712474619"),
        (r"Answer: \frac{1}{2}\pi", "1.5707963267949"),
        ("Answer: five", "5"),
        ("Answer: about 18", "18"),
        ("Answer: x = 18", "18"),
        ("Answer: (3 + 6) * 2 = 18", "18"),
        ("Answer: 18 (9 * 2 = 18, on each of 3 days)", "18"),
        ("Answer: 18 - 9 eggs at 2 each", "18"),
        ("Answer: 18, because 20 - 2 = 18 and 1 + 1 = 2", "18"),
        ("Answer: 18\n\nAgent 2's answer is 20, which is wrong.", "18"),
        ("Answer: 20\nWait, that is wrong.\nAnswer: 18", "18"),
        ("Answer: She makes $18 on each of the 3 days.", "18"),
        ("Answer: She sells 9 eggs.\nThey bring 9 * 2 = 18 dollars.", "18"),
        ("The answer is 18. It took 2 steps.", "18"),
        ("She makes **$18** in 24 hours.", "18"),
        ("Its area is 2^5 square metres.", "32"),
        ("work\n#### 18", "18"),
        ("#### 1. Count\nShe makes 18.", "18"),
        ("<answer>18</answer> 4", "18"),
        ("<think>Answer: 20</think>\nShe makes 18.", "18"),
        ("Answer: 20\n</think>\n18", "18"),
        ("<think>Answer: 20", None),
        ("She has 9 eggs.\nAnswer: cannot be determined", None),
        ("Answer: <number>", None),
        (r"It goes in \boxed{}.", None),
        ("Answer: 1/0", None),
        ("Answer: 9^{9^{9^{9}}}", None),
        (r"Answer: \sqrt{-1}", None),
        ("", None),
        ("Answer: 18\nCheck:\n```python\nanswer = 0\n```", "18"),
        ("```python\nanswer = 0\n```\nThis gives 18. Answer: 18", "18"),
        ("```python\nanswer = 0\n```\nThis gives 18.", "18"),
        ("Answer: 18\nanswer = 0", "18"),
        ("Answer: 18\nFrom a1:\n```\nAnswer: 12\n```", "18"),
        ("For 4 bags:\n```\nAnswer: 18\n```\nChecked 5 times.", "18"),
        ("For 4 bags:\n```python\nanswer = 18\n```", "18"),
        ("Answer:\n```\n18\n```", "18"),
        (r"a1 wrote \boxed{12}, a slip. 3 x 6 = 18. Answer: 18", "18"),
        ("So he has 18. Answer: 18. a2's answer is 12, which is wrong.", "18"),
        (r"a1 got \boxed{12} but this is wrong. The correct answer is 18.", "18"),
        (r"Answer: 18. a1 got \boxed{12}, a slip.", "18"),
        ('Answer: 18\na1 wrote "3 x 4 = 12. Answer: 12", a slip.', "18"),
        ("Answer: 18\na1 says the correct answer is 12.", "18"),
        ("Answer: 18\na1's final answer is 12.", "18"),
        ("Answer: 18\n> Answer: 12\nThat is a slip.", "18"),
        ("a1 said Answer: 12. He really has 20 - 2 = 18. Answer: he has 18", "18"),
        ("Answer: 18\nI doubt a1 (Answer: 12).", "18"),
        ("Answer: 18\na1 ended with Answer: 12, a slip.", "18"),
        ("Answer: 12\nNo, 3 x 6 = 18 Answer: 18", "18"),
        ("> Answer: 18", "18"),
        ("Answer: 18. The answer is based on 4 bags.", "18"),
        ("Answer: 18. So the correct answer is not 12.", "18"),
        ("### Final Answer:\n3 bags hold **18** apples.", "18"),
        ("### Answer:\n1. Multiply 3 by 6\n2. So he has 18 apples", "18"),
        ("Answer: 1. It is the only one.\n2. is too many.", "1"),
        ("The answer is 3 times 6, which is 18.", "18"),
        ("The answer is 20 minus 2.", "18"),
        ("Answer: 18 apples for x = 3", "18"),
        ("Answer: 20 dollars less 2 for tax = 18", "18"),
        ("Answer: 18, which is 3 times 6", "18"),
        ("Answer: 18, not **12**", "18"),
        ("Answer: **18** apples in **3** bags", "18"),
        ("**Answer: 18** apples in **3** bags", "18"),
        ("Answer: 3 bags hold 18", "18"),
        ("The answer is: 9 eggs will cost $18 in all.", "18"),
        ("Answer: 18 eggs make 3 cakes", "18"),
        ("Answer: 6 bags hold 18", "6"),
        ("Answer: 3 bags hold 9", "3"),
        ("Answer: 3 days and 4 hours", "3"),
        (r"Answer: \sqrt[3]{27}", "3"),
        (r"Answer: \sqrt[\sqrt[.0000001]{.1}]{9}", None),
    ],
)
def test_numbers(reply, expected):
    assert extract_answer(NUMBER, reply) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Answer: B", "B"),
        ("Answer: (B)", "B"),
        ("answer: b", "B"),
        ("**Answer: B.**", "B"),
        ("Answer: **B** (A is too slow)", "B"),
        ("Answer: B) 6 kmph", "B"),
        ("Answer: B. 6 kmph", "B"),
        ("Answer: E, as (A) is a tax", "E"),
        ("Answer: Option D", "D"),
        ("Answer: A because it is levied at the border", "A"),
        ("Answer: B\n\nAgent 2's answer is C, which is wrong.", "B"),
        (r"\boxed{\text{(D)}}", "D"),
        ("The correct answer is:\n\n(E) Paris", "E"),
        ("The correct option is E.", "E"),
        ("Answer: paris", "E"),
        ("Answer: Paris, since it is the capital", "E"),
        ("Answer: B cells", "C"),
        ("Answer: None", "D"),
        ("Answer: 6", "B"),
        ("Answer: the speed in (B)", "B"),
        ("B", "B"),
        ("It is 2 * 3. Answer B", "B"),
        ("Therefore E is correct", "E"),
        ("(B) 6 kmph\nIt follows from the distance.", "B"),
        ("So I would pick (E).", "E"),
        ("<think>Answer: A</think>Answer: C", "C"),
        ("Answer: A\nWait, a1 is wrong. The correct answer is B.", "B"),
        ("Answer: B\n```python\nanswer = 'A'\n```", "B"),
        ("Answer: A subsidy", None),
        ("Answer: I do not know", None),
        ("Answer: B or C", None),
        ("Answer: F", None),
        ("It is not (A).", None),
        ("(A) is a tax.\n(B) is a speed.", None),
    ],
)
def test_choices(reply, expected):
    assert extract_answer(CHOICE, reply) == expected


def test_options_that_differ_only_in_case_stay_apart():
    task = Task("c", "choice", "knowledge", "Genotype?", choices=("AA", "Aa", "aa"))
    assert [extract_answer(task, f"Answer: {text}") for text in task.choices] == ["A", "B", "C"]


@pytest.mark.parametrize(
    "reply",
    ["Answer: São Paulo", '**Answer:** "sao paulo".', "Answer: Sao Paulo (Brazil)", "SAO  PAULO"],
)
def test_text(reply):
    assert extract_answer(TEXT, reply) == "sao paulo"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Yes, it is.", "yes"),
        ("Yes. It floats.", "yes"),
        ("**No**, no bird can.", "no"),
        ("True - it floats", "true"),
        ("False; it sinks.", "false"),
        ("No. 5", "no. 5"),
        ("No Country", "no country"),
        ("true, false, true", "true, false, true"),
    ],
)
def test_a_verdict_is_read_without_its_reason(answer, expected):
    assert extract_answer(TEXT, f"Answer: {answer}") == expected


def test_a_title_is_no_verdict():
    task = replace(TEXT, answer="Yes, Minister")
    assert normalise_text(task.answer) == "yes, minister"
    replies = ("Answer: yes, minister.", '"Yes, Minister" (1980)', "Answer: Yes")
    assert [extract_answer(task, reply) for reply in replies] == [*["yes, minister"] * 2, "yes"]
    assert extract_answer(replace(TEXT, answer="No"), "Answer: No, Canberra") == "no"


DOUBLE = "def double(x):\n    return 2 * x"


@pytest.mark.parametrize(
    "reply",
    [
        f"```python\n{DOUBLE}\n```",
        f"Here: ```Python\r\n{DOUBLE}  # twice```",
        f"```\n{DOUBLE}\n```\nUse it:\n```python\nprint(double(2))\n```",
        f"```python\ndef double(x):\n    return x\n```\nFixed:\n```python\n{DOUBLE}\n```",
        f"<think>```python\ndef double(x): pass\n```</think>```python\n{DOUBLE}",
        "1. Code:\n   ```python\n   def double(x):\n       return 2*x\n   ```",
        f"Sure, here it is.\n{DOUBLE}\nIt doubles x.",
    ],
)
def test_programs(reply):
    assert extract_answer(CODE, reply) == DOUBLE


def test_a_body_completes_the_prompt():
    for reply in ("    return 2 * x", "```python\nreturn 2 * x\n```"):
        assert extract_answer(CODE, reply) == f"{CODE.question}    return 2 * x"


def test_helpers_from_earlier_blocks_are_kept():
    program = "def double(x):\n    return math.fsum([x, x])"
    reply = f"```python\nimport math\nprint(1)\n```\n```python\n{program}\n```"
    assert extract_answer(CODE, reply) == f"import math\n\n{program}"


def fenced(*blocks):
    return "\nThen:\n".join(f"```python\n{block}\n```" for block in blocks)


@pytest.mark.parametrize("value", ["None", "2 * x", "lambda: x"])
def test_a_body_may_have_a_variable_named_like_the_function(value):
    body = f"    double = {value}\n    return double"
    for reply in (body, fenced(body)):
        assert extract_answer(CODE, reply) == CODE.question + body


@pytest.mark.parametrize("usage", ["double = 3", "double = double(3)\nprint(double)"])
def test_a_usage_block_does_not_replace_the_function(usage):
    assert extract_answer(CODE, fenced(DOUBLE, usage)) == DOUBLE


@pytest.mark.parametrize("program", ["double = lambda x: 2 * x", "double = partial(mul, 2)"])
def test_a_function_may_be_assigned(program):
    assert extract_answer(CODE, fenced(program)) == program


def test_a_fix_keeps_what_it_uses_of_the_draft():
    used = "import math\nTWO = 2\n\ndef times(x):\n    return math.floor(TWO * x)"
    draft = f"import absent\n{used}\ndef double(x):\n    return absent.f(x)\nx = double(1)"
    fix = "def double(x):\n    return times(x)"
    assert extract_answer(CODE, fenced(draft, fix)) == f"{used}\n\n{fix}"


def test_prose_is_no_program():
    assert extract_answer(CODE, "You should return twice the number.") is None


def test_latex_is_read_off_the_main_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(extract_answer, NUMBER, r"\boxed{\sqrt{49}}").result() == "7"


FRAMES = st.sampled_from(
    [
        "Step 1 gives 7.\nAnswer: {}",
        "**Answer: {}**",
        "<think>Answer: 3</think>The answer is {}.",
        "So $\\boxed{{{}}}$, after 2 steps.",
        "Answer: {} (checked 2 times)\nI hope that helps with all 4.",
    ]
)


@given(st.fractions(-(10**9), 10**9, max_denominator=1000), st.integers(1, 9), FRAMES)
def test_equal_numbers_give_equal_strings(value, factor, frame):
    top, bottom = value.numerator * factor, value.denominator * factor
    answer = extract_answer(NUMBER, frame.format(f"{top}/{bottom}"))
    assert Fraction(answer) == value
    assert extract_answer(NUMBER, frame.format(rf"\frac{{{top}}}{{{bottom}}}")) == answer
    assert extract_answer(NUMBER, frame.format(answer)) == answer


@given(st.integers(-(10**15), 10**15), st.sampled_from(["{}", "{:,}", "${:,}.00", "{} m"]), FRAMES)
def test_whole_numbers_survive_their_formatting(value, style, frame):
    assert extract_answer(NUMBER, frame.format(style.format(value))) == str(value)


@given(st.integers(0, 4), st.sampled_from(["{0}", "({0})", "{0}) {1}", "{1}"]), FRAMES)
def test_choices_survive_their_formatting(index, style, frame):
    letter = "ABCDE"[index]
    assert extract_answer(CHOICE, frame.format(style.format(letter, CHOICES[index]))) == letter


PIECES = ["Answer:", r"\boxed{", r"\frac{", "```", "def double", "<think>", "**", "1e", "9" * 5000]


@given(st.lists(st.sampled_from([*PIECES, *"{}()^/-=.,\n 07Aa"]) | st.text(max_size=3)))
def test_no_reply_breaks_an_extractor(pieces):
    reply = "".join(pieces)
    assert extract_answer(CHOICE, reply) in (None, *"ABCDE")
    assert extract_answer(TEXT, reply) != ""
    assert extract_answer(CODE, reply) != ""
    if (number := extract_answer(NUMBER, reply)) is not None:
        Fraction(number)


LOOPS = ["Let me check. ", "\n", "*", "Step 2: 3 + 4 = 7\n", "<think>Answer: 5</think>"]


@given(st.sampled_from(LOOPS), st.integers(0, 300), st.integers(0, 10**6), st.sampled_from("ABCDE"))
def test_what_a_reply_repeats_does_not_hide_its_answer(loop, times, number, letter):
    for task, answer in ((NUMBER, number), (CHOICE, letter), (TEXT, f"room {number}")):
        assert extract_answer(task, f"{loop * times}\n**Answer:** {answer}.") == str(answer)
    assert extract_answer(CODE, f"{loop * times}\n{fenced(DOUBLE)}") == DOUBLE
