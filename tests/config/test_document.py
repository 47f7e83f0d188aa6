import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.config.document import parse_documents, read_file
from scheduler.config.errors import ConfigError

CLEAN = "name: café\nitems:\n  - 1\n  - true\n"


def refusal(data):
    with pytest.raises(ConfigError) as raised:
        parse_documents(data, "f")
    return str(raised.value).removeprefix("f: ")


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        f"# Ours\n---\n{CLEAN}---\n# The end\n".encode(),
        b'{\n\t"name":\t"caf\\u00e9",\n\t"items": [\n\t\t1,true\n\t]\n}\n',
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(data):
    assert parse_documents(data, "f") == [{"name": "café", "items": [1, True]}]


def test_own_keys_beat_merged_ones_and_an_earlier_merge_beats_a_later():
    data = b"[&a {x: 1, y: 1}, &b {y: 2, z: 2, w: 2}, {x: 3, <<: [*a, *b], w: 3}]"
    assert parse_documents(data, "f")[0][2] == {"x": 3, "y": 1, "z": 2, "w": 3}


def test_a_key_may_be_repeated_with_the_same_value():
    assert parse_documents(b"{a: 1, a: 1}", "f") == [{"a": 1}]


def test_aliases_cannot_nest_without_bound():
    lines = [f"- &a{i + 1} [*a{i}]" for i in range(64)]
    assert "nested more than 64 levels" in refusal("\n".join(["- &a0 x", *lines]).encode())


def test_an_exponent_makes_a_number_as_in_json():
    assert parse_documents(b'[1e3, "1e3", 1e3x]', "f") == [[1000, "1e3", "1e3x"]]


def test_dates_and_keys_stay_strings():
    assert parse_documents(b"{on: 2024-13-01, 1: =}", "f") == [{"on": "2024-13-01", "1": "="}]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a:\n  b: 1\n  'b': 2", 'line 3, column 3: the key "b" repeats line 2'),
        (b'{"a": 1, "a": 2}', 'line 1, column 10: the key "a" repeats line 1'),
        (b"a: {<<: 1}", "line 1, column 5: << takes a mapping or a list of mappings"),
        (b"a: !!bool maybe", 'line 1, column 4: cannot read "maybe" as "bool"'),
        (b"a: !!python/name:os.getcwd x", 'line 1, column 4: cannot read "x" as "python/name:'),
        (b"a: !%ed%a0%80 b", "a tag has % escapes that are not UTF-8"),
        (b"a: *b", "line 1, column 4: found undefined alias"),
        (b"a: {{ .Name }}", "line 1, column 5: a key must be a string; is this an unfilled {{"),
        (b"a: \x1b[2J", "byte 3: control characters are not allowed; save the file as UTF-8 text"),
        (b"a: caf\xe9 noir", "byte 7: invalid trailing UTF-8 octet; save the file as UTF-8 text"),
    ],
)
def test_a_fault_is_told_with_its_place(data, message):
    assert refusal(data)[: len(message)] == message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a:\n\tb: 1", "; indent with spaces, not tabs"),
        ("a:\n\xa0\xa0b: 1", "line 2, column 1: indent with plain spaces, not no-break ones"),
        ("a:\xa0b\nc: 1", "; line 1 has a no-break space; use a plain one"),
        ("a: 1\nb:\xa02\nc: 3", "; line 2 has a no-break space; use a plain one"),
        ("```yaml\na: 1\n```", "; line 1 has a Markdown fence; remove it"),
        ('// saved\n{\n  "a": 1\n}', "; line 1 has a // comment; remove it"),
        ("a: |\n  // code\nb: 1\nc: 2\nd: e: f", "not allowed in this context"),
    ],
)
def test_a_stray_character_is_named_as_the_cause(text, cause):
    assert refusal(text.encode()).endswith(cause)


def test_nesting_stops_at_64_levels():
    assert parse_documents(b"[" * 64 + b"]" * 64, "f")
    assert refusal(b"[" * 65 + b"]" * 65) == "line 1, column 65: nested more than 64 levels deep"


@pytest.mark.parametrize("data", [b"[" * 2**20, b"- " * 2**19, b"&a [*a]", b"&a {<<: *a}"], ids=len)
def test_bottomless_nesting_is_refused_without_a_crash(data):
    # Some builds of libyaml look ahead, and meet a limit of their own first.
    assert re.search("more than 64 levels|maximum nesting depth|undefined alias", refusal(data))


@pytest.mark.parametrize("level", ["[{}]", "{{<<: [{}]}}"])
def test_aliases_cannot_multiply_without_bound(level):
    lines = [f"- &a{i + 1} " + level.format(", ".join([f"*a{i}"] * 10)) for i in range(12)]
    assert "more than 100,000 values" in refusal("\n".join(["- &a0 {x: 1}", *lines]).encode())


def test_a_file_is_read_no_further_than_the_limit(tmp_path):
    (tmp_path / "large").write_bytes(b"#" * 2**21)
    for path in (tmp_path / "large", Path("/dev/zero")):
        with pytest.raises(ConfigError, match="is larger than 1 MiB"):
            read_file(path)
    assert parse_documents(b"#" * 2**20, "f") == []


def test_a_missing_file_is_named():
    with pytest.raises(ConfigError, match=r"^none\.yaml: cannot be read: No such file"):
        read_file(Path("none.yaml"))


PIECES = [*"[]{}:,-?|>\"'\n\t\\%!#a0._ ", ": ", "- ", "&a ", "*a", "<<", "---", "0x", "\\ud800"]
PIECES += ["!!int ", "!!float ", "!!set ", "!%ff ", "!%ed%a0%80 ", "%TAG ", "\\e"]


@given(st.lists(st.sampled_from(PIECES), max_size=20))
def test_any_text_is_read_or_refused_on_one_printable_line(pieces):
    try:
        parse_documents("".join(pieces).encode(), "f")
    except ConfigError as error:
        message = str(error)
    else:
        message = ""
    assert message.isprintable()
