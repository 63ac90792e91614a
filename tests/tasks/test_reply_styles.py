"""Replies in the styles that users of evaluation tools report, by kind of fault."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from e2cam.tasks.grading.answers import extract_answer, read_answer
from e2cam.tasks.grading.programs import parse
from e2cam.tasks.task import Task

NUMBER = Task("n", "number", "maths", "A stall sells jam in jars. How much does it take in?")
OPTIONS = ("copper", "argon", "granite", "olive oil", "brine", "chalk", "lead", "tar", "ice", "wax")
CHOICE = Task("c", "choice", "knowledge", "Which sample is in the flask?", choices=OPTIONS)
TEXT = Task("t", "text", "knowledge", "Where?", "Lima")
CODE = Task("p", "code", "code", "def total(xs):\n", test="assert total([])", entry_point="total")


def misread(task, expected, replies):
    found = {reply: extract_answer(task, reply) for reply in replies}
    return {reply: answer for reply, answer in found.items() if answer != expected}


def test_a_later_number_is_not_the_result():
    assert not misread(
        NUMBER,
        "46",
        [
            "Therefore, the stall takes in $46 over the 3 days.",
            "Answer: It earns 46 dollars in 3 days.",
            "After 3 days, the stall has earned $46.",
            "So, in 3 days it takes in $46.",
            "It makes $46 from selling 23 jars.",
            "It makes $46 by selling 23 jars at $2 each.",
            "The total for all 23 jars is $46.",
            "So 23 jars at $2 each give $46.",
            "The stall earns 46 dollars for the 23 jars.",
            "It takes $46 (23 jars at $2 each).",
            "It takes $46 because it sells 23 jars.",
            "It takes $46, which is 6 more than before.",
            "It takes $46 when it sells 23 jars.",
            "It takes 46, not 48.",
            "It is not 48 but 46.",
            "Its takings rise from 40 to 46.",
            "23 * 2 = 46 dollars in 3 days",
            "The answer is 46, as shown in step 2.",
            "The total is 46.\nThat agrees with Agent 2.",
            "The total is $46.\n\nLet me know if you need anything else!",
            "Answer: 46, 3 more than before",
        ],
    )


@pytest.mark.parametrize(
    "confidence",
    [
        "\n\nConfidence: 95%",
        "\n**Confidence:** 0.9",
        "\nConfidence level: 9/10",
        " (confidence 90%)",
        ". I am 95% sure.",
        "\nProbability: 0.9",
    ],
)
def test_a_confidence_is_not_the_answer(confidence):
    for reply in ("40 + 6 = **46**", "Answer: 46", "It takes 46"):
        assert extract_answer(NUMBER, reply + confidence) == "46"
    assert extract_answer(CHOICE, f"I pick B{confidence}") == "B"


@pytest.mark.parametrize(("task", "answer"), [(NUMBER, "46"), (CHOICE, "B"), (TEXT, "lima")])
@pytest.mark.parametrize(
    "frame",
    [
        '{"answer": "@"}',
        '```json\n{"reasoning": "23 x 2", "final_answer": "@", "steps": 2}\n```',
        '{\n  "reasoning": "a "quote" and \\frac{1}{2}.\nThe answer is 7",\n  "answer": @\n}',
        "{'Answer': '@', 'confidence': 0.9}",
        '{"finalAnswer": ["@"]}',
        '{"result": {"answer": "@", "why": "2 jars"}}\nTell me if 3 is unclear.',
        '{"answer": "\\\\boxed{@}"}',
        '{"reasoning": "cut off", "answer": "@',
        "[THINK]Answer: 40. No.[/THINK]@",
        "<seed:think>Answer: C</seed:think>@",
        "◁think▷Answer: 40◁/think▷@",
        "<|begin_of_thought|>Answer: 4<|end_of_thought|><|begin_of_solution|>@<|end_of_solution|>",
        "<|START_THINKING|>Answer: C<|END_THINKING|><|START_RESPONSE|>@<|END_RESPONSE|>",
        "<|channel|>analysis<|message|>Answer: 4<|end|><|channel|>final<|message|>@",
        "analysisAnswer: 4assistantfinal@",
        "<thought>Answer: 4</thought>@",
        "<reasoning>The answer is 4? No.</reasoning>\n@",
        "Answer: @<|eot_id|>",
        "Answer: @</s>",
        "<|begin_of_box|>@<|end_of_box|>",
        "Answer: @\n\nQuestion: What is 2 + 2?\nAnswer: 4",
        *(f"{word}: @" for word in ("Antwort", "Réponse ", "Respuesta final", "Ответ", "정답")),
        *("答案：@", "答案是@。", "答えは@", "Die Antwort ist @.", "Answer:\n\n> @"),
    ],
)
def test_frames_around_an_answer(task, answer, frame):
    assert extract_answer(task, frame.replace("@", answer)) == answer


def test_thinking_that_was_cut_off_gives_no_answer():
    starts = ["[THINK]", "<seed:think>", "<|channel|>analysis<|message|>", "<thought>"]
    assert not misread(NUMBER, None, [f"{start}\nAnswer: 40" for start in starts])


def test_numbers_in_other_languages():
    replies = [
        "答え：４６円",
        "所以3天一共收入46元。",
        "答案是46，因为23×2=46。",
        "Der Stand nimmt in 3 Tagen 46 € ein.",
        "El puesto gana 46 euros en 3 días.",
        "Итого: 46 рублей.",
        "La réponse est 46,00 €.",
        "الإجابة: ٤٦",
        "उत्तर: ४६",
    ]
    assert not misread(NUMBER, "46", replies)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (r"\$12,\,500", "12500"),
        (r"12{,}500 \text{ USD}", "12500"),
        (r"12,\!500", "12500"),
        (r"12\,500\ \mathrm{kg}", "12500"),
        ("1.250,50 €", "1250.5"),
        ("R$46", "46"),
        ("US$ 46", "46"),
        ("CHF 1'250", "1250"),
        (r"\text{Rs. } 46", "46"),
        (r"46 \text{ m}^2", "46"),
        (r"46\,\text{m/s}", "46"),
        ("46 m²", "46"),
        ("46°C", "46"),
        ("46th", "46"),
        ("46k", "46000"),
        ("4.6万", "46000"),
        ("4.6 × 10⁴", "46000"),
        ("4.6 x 10^4", "46000"),
        ("5 × 10⁻²", "0.05"),
        ("15⁄4", "3.75"),
        ("3¾", "3.75"),
        (r"3\frac{3}{4}", "3.75"),
        (r"-3 \tfrac{3}{4}", "-3.75"),
        (r"3\frac{3}{4} \text{ cups}", "3.75"),
        ("3 and 3/4", "3.75"),
        ("3 and a half hours", "3.5"),
        (r"0.\overline{3}", "1/3"),
        (r"1.1\overline{6}", "7/6"),
        ("forty-six", "46"),
        ("Twenty dollars", "20"),
        ("2*sqrt(4)", "4"),
        ("2(3)", "6"),
        ("-221_3", "-221"),
        ("3.5 or 7/2", "3.5"),
        ("2 hours, or 120 minutes", "2"),
        ("1.5 million / 3 thousand", "500"),
        ("2 * 1e999999999", None),
        ("46x", None),
        ("x + 46", None),
        ("46 - x", None),
        (r"\log_2 8", "3"),
        (r"\binom{5}{2}", "10"),
        (r"2 \sin x", None),
    ],
)
def test_ways_to_write_a_number(written, value):
    assert not misread(NUMBER, value, [f"Answer: {written}", f"So $\\boxed{{{written}}}$."])


def test_hedges_and_denials_give_no_answer():
    numbers = ["46 or 48", "either 46 or 48", "$46 or $48", "46, or maybe 48", "46 (or 48)"]
    numbers += ["46 dollars or 48 dollars", "between 46 and 48", "46 to 48", "46, 48", "not 46"]
    numbers += ["46 oder 48", "46或48", "more than 46"]
    letters = ["B or C", "(B) or (C)", "either B or C", "B and C", "B, C", "B/C", "not B"]
    letters += ["argon or granite", "B) argon or C) granite", "B (or possibly C)", "B, or maybe C"]
    for task, hedges in ((NUMBER, numbers), (CHOICE, letters)):
        frames = ("Answer: {}", "The answer is {}.")
        assert not misread(task, None, [f.format(hedge) for hedge in hedges for f in frames])
    assert extract_answer(NUMBER, r"$\boxed{46}$ or $\boxed{48}$") is None
    assert extract_answer(NUMBER, "Answer: 46\nOn second thought:\nAnswer: 46 or 48") is None


@pytest.mark.parametrize("letter", "ABIJ")
def test_ways_to_pick_a_letter(letter):
    frames = [
        "Therefore @.",
        "It is a gas, therefore @",
        "I'd go with @.",
        "I think it's @.",
        "I believe @ is correct.",
        "A gas fills it, so @ is the best fit.",
        "Answer seems to be @.",
        "The answer is most likely @.",
        "The answer is thus @, not C.",
        "It is not C but @.",
        "C is wrong, so I choose @.",
        "Answer: I think @",
        "Answer: A good guess is @",
        "Answer: @ because C is a rock",
        "Answer: @, I think",
        "Answer: @ - the only gas",
        "Option @",
        "Choice: @",
        "[[@]]",
        "**@**",
        "`@`",
        "【@】",
        "「@」",
        "Answer: {@}",
        "Answer: <@>",
        "ANSWER: $@$",
        r"$\boxed{\mathbf{(@)}}$",
        "@) #\n\nCopper (E) is a metal, and granite (C) is a rock.",
        "@. #\nGranite is a rock.",
        "The flask holds #.",
        "# (@)",
        "C) granite: no\nD) olive oil: no\nSo @ it is.",
        "所以正确答案是 @，因为它是气体。",
        "故选@。",
        "正解は@です。",
        "정답은 @입니다.",
        "A resposta correta é @.",
        "Die richtige Antwort lautet @.",
        "Правильный вариант — @.",
    ]
    option = OPTIONS[ord(letter) - ord("A")]
    replies = [frame.replace("@", letter).replace("#", option) for frame in frames]
    assert not misread(CHOICE, letter, replies)
    assert extract_answer(CHOICE, f"Answer：{chr(ord(letter) + 0xFEE0)}") == letter


def test_a_word_or_a_symbol_is_no_letter():
    task = replace(CHOICE, question="Which holds vitamin C?")
    replies = ["A gas is in it.", "I cannot tell.", "I need more data.", "It has vitamin C."]
    replies += ["So F = ma and E = 3 J, which gives", "Then det(A) is"]
    assert not misread(task, None, replies)


def test_equal_expressions_give_equal_text():
    for spellings in (
        [r"\left( 3, \frac{\pi}{2} \right)", r"$(3,\pi/2)$", "(3, π/2)"],
        ["x^2+1", "1 + x^{2}", "x² + 1"],
    ):
        task = replace(TEXT, answer=spellings[0])
        read = [extract_answer(task, f"Answer: {text}") for text in [*spellings, "x^2 + 2"]]
        assert read[0] == read[1] == read[2] != read[3]


TOTAL = "def total(xs):\n    return sum(xs)"


def fenced(*blocks):
    return "\nAnd:\n".join(f"```python\n{block}\n```" for block in blocks)


def test_what_stands_beside_a_function_is_left_out():
    beside = [
        "nums = list(map(int, input().split()))\nprint(total(nums))",
        "print(total(my_list))",
        "total = total([2, 4])\nprint(total)",
        "sum = total([1])",
        "assert total([1]) == 2",
        "for xs in ([1], [2]):\n    print(total(xs))",
        "import unittest\nclass T(unittest.TestCase):\n    pass\nunittest.main()",
        "import pytest\n@pytest.mark.slow\ndef test_total():\n    assert total([2]) == 2",
        "import doctest\ndoctest.testmod()",
        "def main():\n    print(total(eval(input())))\nmain()",
        "if __name__ == '__main__':\n    run()",
        ">>> total([1, 2])\n3",
        "Output: 3, as expected",
        "while True:\n    line = input()",
    ]
    replies = [fenced(f"{TOTAL}\n\n{usage}") for usage in beside]
    replies += [fenced(TOTAL, usage) for usage in beside]
    replies += [
        fenced(f"xs = [int(x) for x in input().split()]\n{TOTAL}"),
        fenced(TOTAL, "def total(xs):\n    ..."),
        fenced(TOTAL, 'def total(xs):\n    """As above."""\n    pass'),
        fenced(TOTAL, "from solution import total\nprint(total([1]))"),
        '{"code": "def total(xs):\\n    return sum(xs)\\n"}',
        '```json\n{"code": "```python\\ndef total(xs):\\n  return sum(xs)\\n```"}\n```',
        f"~~~python\n{TOTAL}\n~~~",
        f"```py title=a.py\n{TOTAL}\n```\n```bash\npython a.py\n```",
        f"<code>\n{TOTAL}\n</code>",
    ]
    assert not misread(CODE, TOTAL, replies)


@pytest.mark.parametrize(
    "set_up",
    [
        "import sys\nsys.setrecursionlimit(10 ** 4)",
        "N = 3\nTABLE = []\nfor i in range(N):\n    TABLE.append(i)",
        "try:\n    from absent import add\nexcept ImportError:\n    print('slow')\n    add = max",
        "def fill():\n    TABLE.append(1)\nTABLE = []\nfill()",
        "from numpy import *",
        "def total_of_none():\n    return total([])",
    ],
)
def test_what_a_function_needs_is_kept(set_up):
    function = "def total(xs):\n    return add(TABLE, total_of_none, xs)"
    for program in (f"{set_up}\n{function}", f"{function}\n{set_up}"):
        assert extract_answer(CODE, fenced(program)).split() == program.split()


def test_a_helper_may_follow_in_its_own_block():
    helper, function = "def even(x):\n    return x", "def total(xs):\n    return even(xs)"
    assert extract_answer(CODE, fenced(function, helper)) == f"{helper}\n\n{function}"


@pytest.mark.parametrize(
    ("task", "reply", "reading"),
    [
        (NUMBER, "23 * 2\nAnswer: 46", "strict"),
        (NUMBER, "**Answer:** $46.", "strict"),
        (NUMBER, "Answer: 46 in 3 days", "fallback"),
        (NUMBER, r"\boxed{46}", "fallback"),
        (NUMBER, "Answer: 46 or 48", "unreadable"),
        (CHOICE, "Answer: (B)", "strict"),
        (CHOICE, "So B.", "fallback"),
        (CHOICE, "Answer: K", "unreadable"),
        (TEXT, "Answer: Lima", "strict"),
        (TEXT, "Lima", "fallback"),
        (CODE, fenced(TOTAL), "strict"),
        (CODE, TOTAL, "fallback"),
        (CODE, "No idea.", "unreadable"),
    ],
)
def test_a_reading_says_how_the_answer_was_found(task, reply, reading):
    assert read_answer(task, reply)[1] == reading


def test_threads_can_parse_at_once():
    """The collector lets another thread in while CPython 3.11 counts its depth in a tree."""

    def pause(*_):
        if threading.current_thread() is not threading.main_thread():
            time.sleep(0.0005)

    def parse_at(depth):
        return parse_at(depth - 1) if depth else parse("x = [[f(1)]]\n" * 500)

    gc.callbacks.append(pause)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(parse_at, range(8)))
    finally:
        gc.callbacks.remove(pause)
