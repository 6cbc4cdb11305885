"""Numeric sequences in each layout: what `classify` reads in training, and what `predict` reads again."""

import csv
import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from seqyard import InputError
from seqyard.data.series.steps import step_columns
from seqyard.data.tables.cells import Layout
from seqyard.runs.settings import open_data
from support import ROOT, write

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(12, 11, 2)).round(4)  # [N, T, C]
UNEVEN = [values[: 7 + n % 5] for n, values in enumerate(VALUES)]
SINGLE = [values[:, :1] for values in VALUES]
LABELS = ["walk", "run", "sit"] * 4
CODES = ["1", "2", "-1"] * 4


def table(name, header, rows, separator=","):
    with Path(name).open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([*([header] if header else []), *rows])
    return name


def shuffled(rows):
    """But for the first row of each sequence, which keep their order."""
    firsts, rest = [own[0] for own in rows], [row for own in rows for row in own[1:]]
    return firsts + [rest[at] for at in np.random.default_rng(0).permutation(len(rest))]


def long(header, row, sequences=UNEVEN, shuffle=True, **options):
    rows = [[row(n, t, *step) for t, step in enumerate(one)] for n, one in enumerate(sequences)]
    rows = shuffled([own[::-1] for own in rows]) if shuffle else [row for own in rows for row in own]
    return table("a.csv", header and header.split(), rows, **options)


def wide(name, order=lambda names: names, sequences=VALUES):
    """`name` gives a column's name from its channel and its step."""
    records = [
        {name(c, t): one[t, c] if t < len(one) else "" for c in range(one.shape[1]) for t in range(11)}
        for one in sequences
    ]
    names = order(list(records[0]))
    rows = [[n, *map(own.get, names), 30 + n, LABELS[n]] for n, own in enumerate(records)]
    return table("a.csv", ["", *names, "age", "Activity"], rows)


def joined(values, separator=","):
    return separator.join(map(str, np.ravel(values)))


def ts(lines, header="@classLabel true walk run sit"):
    return write("a.ts", "\n".join(["# A remark", "% Another", header, "", "@data", *lines]))


def stamped(channel):
    return ",".join(f"(2024-01-01 00:{t:02}:00,{value})" for t, value in list(enumerate(channel))[::-1])


def json_lines(records):
    return write("a.jsonl", "\n".join(map(json.dumps, records)))


def rows_of(sequences, labels=LABELS):
    return zip(sequences, labels, strict=True)


def packed():
    Path("a.ts.gz").write_bytes(gzip.compress(LAYOUTS["ts"][0]().read_bytes()))
    return "a.ts.gz"


# How each is written, and the sequences and labels that it holds
LAYOUTS = {
    "ts": (lambda: ts(":".join([*map(joined, x.T), y]) for x, y in rows_of(UNEVEN)), UNEVEN, LABELS),
    "ts with times": (
        lambda: ts(":".join([*map(stamped, x.T), y]) for x, y in rows_of(UNEVEN)),
        UNEVEN,
        LABELS,
    ),
    "ts compressed": (packed, UNEVEN, LABELS),
    "ucr": (
        lambda: table("a.tsv", None, [[y, *x.ravel()] for x, y in rows_of(SINGLE, CODES)], "\t"),
        SINGLE,
        CODES,
    ),
    "ucr with padding": (
        lambda: table(
            "a.tsv", None, [[y, *x[:, 0], *["NaN"] * (11 - len(x))] for x, y in rows_of(UNEVEN, CODES)], "\t"
        ),
        [x[:, :1] for x in UNEVEN],
        CODES,
    ),
    "ucr with spaces": (
        lambda: write(
            "a.txt", "\n".join(f"  {int(y):.7e}  {joined(x, '  ')}" for x, y in rows_of(SINGLE, CODES))
        ),
        SINGLE,
        CODES,
    ),
    "ragged, label last": (
        lambda: table("a.csv", None, [[*x[:, 0], y] for x, y in rows_of(UNEVEN)]),
        [x[:, :1] for x in UNEVEN],
        LABELS,
    ),
    "ragged, label first": (
        lambda: table("a.csv", None, [[y, *x[:, 0]] for x, y in rows_of(UNEVEN, CODES)]),
        [x[:, :1] for x in UNEVEN],
        CODES,
    ),
    "pandas's numbers": (
        lambda: table("a.csv", [*range(11), "y"], [[*x.ravel(), y] for x, y in rows_of(SINGLE, CODES)]),
        SINGLE,
        CODES,
    ),
    "wide": (lambda: wide(lambda c, t: f"t{t}", sequences=SINGLE), SINGLE, LABELS),
    "wide by date": (
        lambda: wide(lambda c, t: f"2024-{1 + t // 5:02}-{1 + t % 5:02}", sequences=SINGLE),
        SINGLE,
        LABELS,
    ),
    "wide by channel": (lambda: wide(lambda c, t: f"a{'xy'[c]}_{t}", sequences=UNEVEN), UNEVEN, LABELS),
    "wide by name": (lambda: wide(lambda c, t: f"t{t}_ch{c + 1}", sorted), VALUES, LABELS),
    "long": (lambda: long("id time x y label", lambda n, t, x, y: [n, t, x, y, LABELS[n]]), UNEVEN, LABELS),
    "long in order": (
        lambda: long(
            "row_id window ch1 ch2 age move",
            lambda n, t, x, y: [100 * n + t, f"w{n}", x, y, 30 + n, LABELS[n]],
            shuffle=False,
        ),
        UNEVEN,
        LABELS,
    ),
    "long by two columns": (
        lambda: long(
            "subject trial stamp x y class",
            lambda n, t, x, y: [n // 3, n % 3, f"2024-03-01T10:00:{t:02}", x, y, CODES[n] * (t == 0)],
        ),
        UNEVEN,
        CODES,
    ),
    "long with a counter": (
        lambda: long("id k x label", lambda n, t, x: [n, t / 50, x, LABELS[n]], SINGLE),
        SINGLE,
        LABELS,
    ),
    "long over midnight": (
        lambda: long(
            "window sample date time x reaction_time label",
            lambda n, t, x, y: [n, t, f"2024-03-0{1 + (t > 3)}", f"{(20 + t) % 24}:00", x, y, LABELS[n]],
        ),
        UNEVEN,
        LABELS,
    ),
    "long with commas": (
        lambda: long(
            "id t x y label",
            lambda n, t, *xy: [n, t, *(str(v).replace(".", ",") for v in xy), LABELS[n]],
            separator=";",
        ),
        UNEVEN,
        LABELS,
    ),
    "a row for each value": (
        lambda: table(
            "a.csv",
            ["id", "sensor", "time", "value", "label"],
            [[n, "xy"[c], t, v, LABELS[n]] for n, x in enumerate(UNEVEN) for (t, c), v in np.ndenumerate(x)],
        ),
        UNEVEN,
        LABELS,
    ),
    "a row for each channel": (
        lambda: table(
            "a.csv",
            ["id", "axis", *(f"t{t}" for t in range(11)), "label"],
            [[n, "xy"[c], *x[:, c], LABELS[n]] for n, x in enumerate(VALUES) for c in (1, 0)],
        ),
        VALUES,
        LABELS,
    ),
    "text in cells": (
        lambda: table(
            "a.csv",
            ["x", "y", "label"],
            [[joined(x[:, 0], " "), joined(x[:, 1]), y] for x, y in rows_of(UNEVEN)],
        ),
        UNEVEN,
        LABELS,
    ),
    "lists of steps": (
        lambda: json_lines({"values": x.tolist(), "label": y} for x, y in rows_of(UNEVEN)),
        UNEVEN,
        LABELS,
    ),
    "lists of channels": (lambda: json_lines([x.T.tolist(), y] for x, y in rows_of(VALUES)), VALUES, LABELS),
}


def dataset(path, **params):
    overrides = {f"params.{name}": value for name, value in params.items()}
    return open_data("classify", None, str(path), overrides, ())[1]()


def prepared(path, **params):
    (data := dataset(path, **params)).prepare()
    return data


def asked(data, given):
    return list(data.preprocessor.series_lines(given, data.log.columns, Layout()))


def assert_sequences(lines, sequences):
    np.testing.assert_equal([line.values for line in lines], list(sequences))


def assert_reads(data, sequences, labels):
    examples = [example for batch in data.evaluation_batches("train") for example in batch.examples]
    found = {example.line.values.tobytes(): example.target for example in examples}
    assert found == {np.ascontiguousarray(x).tobytes(): y for x, y in rows_of(sequences, labels)}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_read_in_training_and_again_to_be_answered(layout):
    make, sequences, labels = LAYOUTS[layout]
    data = prepared(path := Path(make()))
    assert_reads(data, sequences, labels)
    assert_sequences(asked(data, path), sequences)
    if path.suffix != ".gz" and layout != "lists of channels":  # As a pipe or the server gives it
        assert_sequences(asked(data, path.read_text().splitlines()), sequences)
    for turned in (sequences, [x.T for x in sequences]):
        assert_sequences(asked(data, turned), sequences)
    assert_sequences(asked(data, [":".join(map(joined, x.T)) for x in sequences]), sequences)


@pytest.mark.parametrize(
    "layout", ["ucr", "ragged, label last", "pandas's numbers", "wide by channel", "long"]
)
def test_what_is_answered_needs_no_label(layout):
    make, sequences, _ = LAYOUTS[layout]
    data = prepared(path := Path(make()))
    lines = path.read_text().splitlines()
    lines = [line.partition("\t")[2] if layout == "ucr" else line.rpartition(",")[0] for line in lines]
    assert_sequences(asked(data, lines), sequences)
    if layout in ("pandas's numbers", "wide by channel"):
        assert_sequences(asked(data, lines[1:]), sequences)


def test_channels_are_found_by_name_in_any_layout():
    data = prepared(wide(lambda c, t: f"{'xy'[c]}_{t}"))
    path = Path(long("Y ID Time X", lambda n, t, x, y: [y, f"w{n}", t, x]))
    assert_sequences(lines := asked(data, path), UNEVEN)
    assert (lines[3], lines[3].cells) == ("w3", {"ID": "w3"})
    with pytest.raises(InputError, match=r"line 2: it has 2 channels \('x', 'z'\), and .* \('x', 'y'\)"):
        asked(data, Path(long("id time x z", lambda n, t, x, y: [n, t, x, y])))
    with pytest.raises(InputError, match="line 1: found 3 values in a row, and the model reads 2 channels"):
        asked(data, ["1,2,3"])


def test_a_label_is_passed_over_in_a_row_of_another_layout():
    data = prepared(ts([f"{joined(x)}:{y}" for x, y in rows_of(SINGLE, CODES)], "@classLabel true"))
    whole = np.r_[2.0, SINGLE[0][1:, 0]][:, None]
    lines = [f"2\t{joined(SINGLE[0], chr(9))}", f"{joined(SINGLE[1])},-1", f"2,{joined(whole[1:])}"]
    assert_sequences(asked(data, lines), [SINGLE[0], SINGLE[1], whole])


def test_a_long_table_without_its_id_is_one_sequence():
    data = prepared(LAYOUTS["long"][0]())
    assert_sequences(asked(data, ["time,x,y", "2,5,6", "1,3,4"]), [np.array([[3, 4], [5, 6]])])
    with pytest.raises(InputError, match=r"line 3: this row and line 2 have no id.*the same 'time'"):
        asked(data, ["time,x,y", "1,5,6", "1,3,4"])


def test_a_line_is_read_before_the_next_has_come():
    data = prepared(LAYOUTS["ucr"][0]())
    stream = iter(["0.5 0.25 3", "", "4.5,5"])
    lines = data.preprocessor.series_lines(stream, data.log.columns, Layout())
    assert next(lines).values.tolist() == [[0.5], [0.25], [3]] and next(stream) == ""


def test_gaps_get_straight_lines_between_z_scores():
    data = prepared(ts([f"?,{n},?,?,{n + 3},?:?,?,?,?,?,?:{LABELS[n]}" for n in range(12)]))
    values = np.array([[n, n + 3] for n in range(12)])
    (line,) = asked(data, ["?,2,NaN,?,5,?:?"])
    wanted = (np.array([2, 2, 3, 4, 5]) - values.mean()) / values.std()
    np.testing.assert_allclose(data.preprocessor.words(line), np.stack([wanted, 0 * wanted], 1), atol=1e-6)
    assert asked(data, ["?,?:?,?"]) == [""]


def test_the_format_says_whether_whole_numbers_are_classes():
    data = prepared(ts([f"{joined(x)}:{n % 3}" for n, x in enumerate(SINGLE)], "@targetlabel true"))
    assert_reads(data, SINGLE, [n % 3 for n in range(12)])
    rows = [[n // 2, *values] for n, values in enumerate(RNG.normal(size=(50, 9)))]
    for path in (
        ts([f"{joined(values)}:{y}" for y, *values in rows], "@classLabel true"),
        table("Pigs_TRAIN.tsv", None, rows, "\t"),
    ):
        with pytest.warns(UserWarning, match="25 distinct labels"):
            assert prepared(path).preprocessor.label_type == "one"


def test_numbers_that_count_are_no_header_unless_training_had_those():
    for layout in ("ucr", "pandas's numbers"):
        data = prepared(LAYOUTS[layout][0]())
        assert_sequences(asked(data, ["0,1,2,3,4"]), [np.arange(5.0)[:, None]])
    assert_sequences(asked(data, [joined(range(11)), joined(SINGLE[0])]), SINGLE[:1])
    assert_sequences(asked(data, [(x[:, 0], "walk") for x in SINGLE]), SINGLE)
    with pytest.raises(InputError, match="the input has no rows of numbers"):
        asked(data, ["a,few,words"])


@pytest.mark.parametrize(
    ("names", "channels"),
    [
        ("t-3 t-2 t-1", {"value": [0, 1, 2]}),
        ("-0.5 0.25 0 1", {"value": [0, 2, 1, 3]}),
        ("acc.x_1 acc.x_10 acc.x_2 age note1", {"acc_x": [0, 2, 1]}),
        ("ch1_0 ch2_0 ch3_0 ch1_1 ch2_1 ch3_1", {"ch1": [0, 3], "ch2": [1, 4], "ch3": [2, 5]}),
        ("x1 y1 x2 y2", {"x": [0, 2], "y": [1, 3]}),
    ],
)
def test_names_tell_channels_and_steps(names, channels):
    names = names.split()
    assert step_columns(names) == {name: [names[at] for at in places] for name, places in channels.items()}


def features(n):
    return (VALUES[n].ravel()[:5] * 10).round(1).tolist()


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("text a b c d e label", lambda n: [f"word{n}", *features(n), LABELS[n]]),
        ("user_id remark x1 x2 x3 x4 x5 label", lambda n: [n % 2, f"it is {n}", *features(n), LABELS[n]]),
        ("name x1 x2 x3 x4 x5 label", lambda n: [f"name{n}", *features(n), LABELS[n]]),
        (
            "note " + " ".join(f"e{t}" for t in range(22)) + " label",
            lambda n: [f"a {n}", *VALUES[n].flat, n % 2],
        ),
        (
            "remark " + " ".join(f"e{t}" for t in range(22)) + " intent",
            lambda n: [f"a {n}", *VALUES[n].flat, LABELS[n]],
        ),
        ("word y", lambda n: [f"word{n}", [1.0, 0.0, n % 2]]),
        ("codes label", lambda n: [f"{n} 17 4 {n % 3}", LABELS[n]]),
        ("zip label", lambda n: [1000 + n, LABELS[n]]),
        ("", lambda n: [f"it is {n}", LABELS[n]]),
    ],
)
def test_a_table_of_texts_is_still_one(header, row):
    assert dataset(table("a.csv", header.split(), map(row, range(12)))).task.kind.name == "classify"


def test_a_parameter_of_one_kind_decides():
    assert dataset(ROOT / "docs/examples/tickets.csv").task.kind.name == "classify"
    assert dataset(wide(lambda c, t: f"t{t}", sequences=SINGLE), source="t0").task.kind.name == "classify"
    for n in range(8):
        write(f"sources/{LABELS[n]}/{n}.txt", joined(SINGLE[n], " "))
    assert dataset("sources").task.kind.name == "classify"
    path = table("a.csv", ["counts", "label"], [[f"{n} 17 4", LABELS[n]] for n in range(12)])
    assert_reads(prepared(path, shape="cells"), [np.array([[n], [17.0], [4]]) for n in range(12)], LABELS)


FIVE = [np.tile(x, 3)[:, :5] for x in UNEVEN]
WHOLE = [(x * 2).round() + 0.0 for x in SINGLE]


@pytest.mark.parametrize(
    ("make", "message", "params", "sequences", "labels"),
    [
        (
            lambda: long("id f1 f2 f3 f4 f5 label", lambda n, t, *x: [n, *x, LABELS[n]], FIVE, False),
            "'f1', 'f2', 'f3' and 2 more may be the steps .* or the channels.*params.shape",
            {"shape": "long"},
            FIVE,
            LABELS,
        ),
        (
            lambda: long("nr time x y label", lambda n, t, x, y: [n, t, x, y, LABELS[n]]),
            "show no sequences.*params.id",
            {"id": "nr"},
            UNEVEN,
            LABELS,
        ),
        (
            lambda: table("a.csv", [*"abcdefghijk", "label"], [[*x.flat, y] for x, y in rows_of(SINGLE)]),
            "show no sequences.*params.shape",
            {"shape": "wide"},
            SINGLE,
            LABELS,
        ),
        (
            lambda: long(None, lambda n, t, x, y: [n, t, x, y, LABELS[n]]),
            "5 columns and no header.*params.id",
            {"id": 1, "target": 5},
            UNEVEN,
            LABELS,
        ),
        (
            lambda: long("id take time x y label", lambda n, t, x, y: [n % 3, n, t, x, y, LABELS[n]]),
            r"the same 'id', so they are in one sequence, but they have the same 'time'.*params.id",
            {"id": ["id", "take"]},
            UNEVEN,
            LABELS,
        ),
        (
            lambda: table("a.csv", None, [[*x.ravel(), y] for x, y in rows_of(WHOLE, CODES)]),
            "both its first and its last column look like labels.*params.target",
            {"target": 12},
            WHOLE,
            CODES,
        ),
        (
            lambda: long("id time x y move place", lambda n, t, x, y: [n, t, x, y, LABELS[n], "ab"[n % 2]]),
            "'move', 'place' could each be the label.*params.target",
            {"target": "move"},
            UNEVEN,
            LABELS,
        ),
        (
            lambda: wide(lambda c, t: f"{'xy'[c]}{t}", lambda names: names[:-5]),
            "x has 11, y has 6.*params.channels",
            {"channels": "x"},
            SINGLE,
            LABELS,
        ),
    ],
)
def test_a_layout_in_doubt_names_the_setting_that_settles_it(make, message, params, sequences, labels):
    with pytest.raises(InputError, match=message):
        prepared(path := make())
    assert_reads(data := prepared(path, **params), sequences, labels)
    assert_sequences(asked(data, Path(path)), sequences)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ts(["1,2:walk", "1,2,3"]), "a.ts, line 7: wanted a colon and a label"),
        (lambda: ts(["1,2:walk", "1,2:fly"]), "line 7: the label 'fly' is not among"),
        (lambda: ts(["1,2:walk", "1,x:run"]), "line 7: wanted a number; found 'x'"),
        (lambda: ts(["1,2:walk", "1,inf:run"]), "line 7: wanted a number; found 'inf'"),
        (lambda: ts(["1,2:walk", "1,2:3,4:run"]), "line 7: it has 2 channels, and the model reads 1 channel"),
        (lambda: ts(["(1,2),(1,3):walk"]), "line 6: a channel has two values for one time"),
        (lambda: ts([f"{'1,' * 100_000}1:walk"]), "line 6: it has 100,001 steps, and the limit is 100,000"),
        (lambda: write("a.ts", "1,2:walk"), "line 1: wanted a line with @data"),
        (
            lambda: long("id t x y label", lambda n, t, x, y: [n, t, x, y, LABELS[n + (t == 8) - 1]]),
            "they have the labels",
        ),
        (
            lambda: long("id t x y label", lambda n, t, x, y: [n, t, x, "oops" if n == t == 3 else y, n % 2]),
            "column 'y': wanted a number; found 'oops'",
        ),
        (
            lambda: long("id t x y label", lambda n, t, x, y: [n, "" if n == t == 3 else t, x, y, n % 2]),
            "column 't': the time is missing",
        ),
    ],
)
def test_a_fault_is_named_with_its_line(make, message):
    with pytest.raises(InputError, match=message):
        prepared(make())
