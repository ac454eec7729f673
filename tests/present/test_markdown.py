from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from optrack.present.markdown_syntax import code, fenced, inline, link, table

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"`*_[]()<>&~|\\#@!-+=:$ \n", "a", "1.", "```", "<b>", "&amp;", "http://x", "    "]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=10).map("".join).filter(str.strip)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def shown(token):
    assert {child.type for child in token.children} <= {"text", "code_inline"}
    return "".join(child.content for child in token.children)


@seeded
@given(texts)
@example("1. a")
@example("---")
def test_prose_and_code_stay_text(text):
    for markdown, expected in ((inline(text), " ".join(text.split())), (code(text), " ".join(text.splitlines()))):
        opening, content, _ = PARSER.parse(markdown)
        assert (opening.type, shown(content)) == ("paragraph_open", expected)


@seeded
@given(texts)
def test_a_block_cannot_be_closed_from_inside(text):
    (block,) = PARSER.parse(fenced(text, "text"))
    assert block.content == text.rstrip("\n") + "\n"


@seeded
@given(texts)
def test_a_cell_stays_one_cell(text):
    tokens = PARSER.parse(table(["a", "b", "c"], [[inline(text), code(text), "end"]]))
    cells = [shown(token) for token in tokens if token.type == "inline"][3:]
    assert cells == [" ".join(text.split()), " ".join(text.splitlines()), "end"]


def test_nobody_is_mentioned_and_names_stay_readable():
    assert inline("ask @someone about #12 in nn_functional_gelu") == "ask `@someone` about `#12` in nn_functional_gelu"


def test_only_a_web_address_is_a_link():
    assert link("https://example.org/1") == "<https://example.org/1>"
    assert "<a" not in PARSER.render(link("javascript:alert(1)") + link("https://x> <a href=y"))
