import csv
import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from mercer.data.open import open_data
from mercer.readers import formats
from mercer.readers.paths import FORMATS
from mercer.readers.source import Part, numbered

WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "a.CSV.gz": lambda frame, path: frame.to_csv(path, index=False),
    "a.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", na_rep="NULL"),
    "a.parquet": lambda frame, path: frame.to_parquet(path, index=True, row_group_size=7),
    "a.jsonl": lambda frame, path: frame.astype({"wait": str}).to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "a.xlsx": lambda frame, path: frame.astype({"wait": str}).to_excel(
        path, index=False, startrow=2, startcol=1
    ),
}


def thousands(frame, marks):
    spell = lambda value: f"{value:,}".translate(str.maketrans(",.", marks))  # noqa: E731
    return frame.assign(mass=frame.mass.map(spell), count=frame["count"].map(spell))


SPELLINGS = {
    "decimal commas": lambda frame: frame.to_csv(index=False, sep=";", decimal=","),
    "thousands commas": lambda frame: thousands(frame, ",.").to_csv(index=False),
    "thousands points": lambda frame: thousands(frame, ".,").to_csv(index=False, sep=";"),
    "thousands spaces": lambda frame: thousands(frame, "\u00a0,").to_csv(index=False, sep="\t"),
    "title": lambda frame: "Birds, 2024\n# exported\n\n" + frame.to_csv(index=False, sep=";"),
    "empty rows": lambda frame: frame.to_csv(index=False).replace("\n", "\n\n,,,,\n  \n", 9),
    "total": lambda frame: frame.to_csv(index=False) + "Total,99999,,,\n",
    "one unit": lambda frame: frame.to_csv(index=False).replace("\n", "\ng,,,,\n", 1),
    "units": lambda frame: frame.to_csv(index=False).replace("\n", "\ng,birds,,,\n", 1),
    "trailing separator": lambda frame: frame.to_csv(index=False).replace("\n", ",\r\n"),
    "notes": lambda frame: frame.to_csv(index=False) + "\n(60 rows affected)\n# end\n",
    "joined files": lambda frame: frame[:9].to_csv(index=False) + frame[9:].to_csv(index=False),
    "space before quotes": lambda frame: frame.to_csv(index=False, sep=";", quoting=2).replace(
        ";", "; "
    ),
    "full-width names": lambda frame: frame.to_csv(index=False).replace("mass", "\uff4dass"),
    "dashes": lambda frame: frame.to_csv(index=False, na_rep="-"),
    "header": lambda frame: (
        frame.iloc[:, ::-1].rename(columns=lambda c: f" {c.upper()}").to_csv(index=False)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("stem", ["", "[ab]*?'\"; DROP "])
def test_a_file_gives_the_same_pair_as_its_table(tmp_path, frame, name, stem, assert_same):
    frame = frame.rename(columns={"count": "a\"'; DROP <script> [red]"})
    WRITERS[name](frame[:3], tmp_path / f"axx'\"; DROP {name}")
    WRITERS[name](frame, tmp_path / name)
    path = (tmp_path / name).rename(tmp_path / f"{stem}{name}")
    assert_same(open_data([path, frame]), open_data([frame, frame]))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_gives_the_clean_result(write, frame, spelling, assert_same):
    assert_same(open_data([frame, write(SPELLINGS[spelling](frame))]), open_data([frame, frame]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_the_encoding_changes_nothing(write, frame, encoding, assert_same):
    path = write(frame.to_csv(index=False), encoding=encoding)
    assert_same(open_data([path, frame]), open_data([frame, frame]))


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("utf-8", "é"),
        ("cp1252", "é"),
        ("cp1252", "µg °C"),
        ("utf-8", "東京都"),
        ("utf-32", "Москва"),
        ("utf-16-be", "é"),
    ],
)
def test_a_few_odd_letters_are_decoded_rightly(write, encoding, word):
    path = write("a,b\n" + f"{word},1\n" * 20, encoding=encoding)
    assert open_data([path]).columns[0].levels == (word,)


def test_a_wrong_code_page_is_explained(write, monkeypatch):
    path = write("a,b\n" + "東京、大阪,1\n" * 20, encoding="cp932")
    with pytest.raises(ValueError, match=r"not in cp1252; .* MERCER_CODE_PAGE"):
        open_data([path])
    monkeypatch.setenv("MERCER_CODE_PAGE", "Japanese")
    with pytest.raises(ValueError, match="MERCER_CODE_PAGE must name a code page"):
        open_data([path])


def test_a_second_byte_order_mark_is_no_part_of_a_name(write):
    assert open_data([write("\ufeffa,b\n1,2\n3,4\n", encoding="utf-8-sig")]).columns[0].name == "a"


def test_an_assumed_code_page_is_named(write):
    [note] = open_data([write("a,b\n" + "Москва,1\n" * 20, encoding="cp1251")]).notes
    assert "cp1252" in note


@pytest.mark.parametrize(
    ("page", "word"), [("cp1251", "да"), ("cp932", "東京都"), ("cp932", "円"), ("cp1250", "Łódź")]
)
def test_any_code_page_can_be_named(write, monkeypatch, page, word):
    monkeypatch.setenv("MERCER_CODE_PAGE", page)
    for encoding in page, "utf-8":
        table = open_data([write("a,b\n" + f"{word},1\n" * 20, encoding=encoding)])
        assert table.columns[0].levels == (word,)


@pytest.mark.parametrize("word", ["tag\0\0", "\x1b[31mred\x1b[0m", "a\x01b"])
def test_control_codes_do_not_make_a_file_binary(write, word):
    table = open_data([write("a,b\n" + f"{word},1\nplain,2\n" * 20)])
    assert set(table.columns[0].levels) == {word, "plain"}


@pytest.mark.parametrize("cut", [100, 101, 102])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le"])
def test_a_letter_that_the_prefix_cuts_changes_nothing(write, monkeypatch, encoding, cut):
    monkeypatch.setattr("mercer.readers.csv.HEAD_BYTES", cut)
    table = open_data([write("a,b\n" + "1,東京都😀\n" * 20, encoding=encoding)])
    assert (table.columns[1].levels, len(table.values)) == (("東京都😀",), 20)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("a\n1,5\n2,25\n", ["a"], [[1.5], [2.25]]),
        ('a\n1,5e-05\n""\n2,5\n', ["a"], [[1.5e-5], [np.nan], [2.5]]),
        ("a\n1\n\n3\n", ["a"], [[1], [np.nan], [3]]),
        ("1.5 2\n3 4\n", ["0", "1"], [[1.5, 2], [3, 4]]),
        ("2020,2021\n3,4\n", ["2020", "2021"], [[3, 4]]),
        (",a\n0,5\n1,6\n2,7\n", ["a"], [[5], [6], [7]]),
        ("a,b\n1,5,6\n2,7,8\n3,9,9\n", ["a", "b"], [[5, 6], [7, 8], [9, 9]]),
        ('"a\nb",c\n1,2\n', ["a\nb", "c"], [[1, 2]]),
        ('a,b\n"x \\"y\\", z",2\n', ["a", "b"], [[0, 2]]),
        ("a,b\n1,\n,\n,2\n", ["a", "b"], [[1, np.nan], [np.nan, np.nan], [np.nan, 2]]),
        ("a,b\n1,\n\n,2\n", ["a", "b"], [[1, np.nan], [np.nan, 2]]),
        ("a,b\n1,\n,\n3,2\n", ["a", "b"], [[1, np.nan], [3, 2]]),
        ("a,A\n1,2\n", ["a", "A"], [[1, 2]]),
    ],
)
def test_small_odd_files(write, text, names, rows):
    table = open_data([write(text)])
    assert [column.name for column in table.columns] == names
    np.testing.assert_array_equal(table.values, rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "has no rows"),
        ("a,a\n1,2\n", "more than one column named 'a'"),
        ("a;b\n1.234;x\n2.345;y\n", "decimal mark or a thousands separator"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "Expected 3 columns, got 2"),
        ("a,b,c\nx,2,3\ny,5,6\nz", "Expected 3 columns, got 1"),
        ("a,b\n" + "1,x\n" * 3 + '2,"y\n' + "3,z\n" * 9, "a quote before 'y' that is not closed"),
    ],
)
def test_a_file_that_cannot_be_read_rightly_is_refused_by_name(write, text, message):
    with pytest.raises(ValueError, match=rf"table\.csv.*{message}"):
        open_data([write(text)])


@pytest.mark.parametrize(
    ("path", "message"), [("s3://bucket/a.csv", "only local"), ("absent*.csv", "no file")]
)
def test_only_local_files_are_read(path, message):
    with pytest.raises(ValueError, match=message):
        open_data([path])


@pytest.mark.parametrize("name", ["a.CSV.gz", "a.parquet", "a.jsonl", "a.xlsx"])
def test_a_truncated_part_is_named(tmp_path, frame, name):
    WRITERS[name](frame, tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / f"cut-{name}").write_bytes(whole[:-30])
    with pytest.raises(ValueError, match=f"cut-{name} cannot be read"):
        open_data([tmp_path, frame])


def test_an_empty_json_file_is_called_empty(write):
    with pytest.raises(ValueError, match=r"a\.jsonl is empty"):
        open_data([write("", "a.jsonl")])


def test_files_of_short_texts_are_told_of_the_model_option(write):
    with pytest.raises(ValueError, match="--model"):
        open_data([write("good\nbad film\n", "a.txt"), write("awful\nfine\n", "b.txt")])


def test_a_gzip_file_cut_between_lines_is_named(tmp_path):
    path = tmp_path / "a.jsonl.gz"
    with path.open("wb") as file, gzip.open(file, "wb") as packed:
        packed.write(b'{"a": 1}\n' * 50)
        packed.flush()
        cut = path.read_bytes()
    path.write_bytes(cut)
    with pytest.raises(ValueError, match=r"a\.jsonl\.gz cannot be read"):
        open_data([path])


def test_parts_whose_columns_disagree_are_named(tmp_path, frame):
    frame.to_parquet(tmp_path / "1.parquet")
    frame.drop(columns="mass").to_parquet(tmp_path / "2.parquet")
    with pytest.raises(ValueError, match=r"2\.parquet disagree.*'mass'"):
        open_data([tmp_path / "*.parquet", frame])


def test_folders_named_for_a_value_are_a_column(tmp_path):
    pd.DataFrame({"a": [1, 2, 3], "year": [2023, 2024, 2024]}).to_parquet(
        tmp_path, partition_cols=["year"]
    )
    (tmp_path / "_SUCCESS").touch()
    assert open_data([tmp_path]).values.tolist() == [[1, 2023], [2, 2024], [3, 2024]]
    assert open_data([tmp_path / "year=2024"]).values.tolist() == [[2], [3]]


def test_reading_files_imports_no_pandas_scipy_or_narwhals(tmp_path, frame):
    frame = frame.assign(time=pd.date_range("2020", periods=len(frame), unit="ns"))
    for name, writer in WRITERS.items():
        writer(frame, tmp_path / name)
    script = """
import sys, pathlib, numpy
from mercer.data.open import open_data
for path in pathlib.Path(sys.argv[1]).iterdir():
    open_data([path], split_by="alive", groups="time:week").samples[0].row_numbers(numpy.arange(2))
    open_data([path, path]).samples[0].keyed().take(numpy.arange(2))
print({"pandas", "scipy", "narwhals"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "set()\n"


@pytest.mark.parametrize(("first", "rows"), [("25,True", 7), ("2024,alive", 6)])
def test_a_first_row_is_data_only_if_its_words_are_values(tmp_path, first, rows):
    path = tmp_path / "a.csv"
    path.write_text(first + "\n" + "31,False\n47,True\n52,True\n" * 2)
    assert len(open_data([path]).values) == rows


def test_a_long_cell_is_read_and_the_csv_modules_limit_is_left_alone(write):
    path = write('a,b\n1,"' + "word, " * 50_000 + '"\n2,short\n')
    assert open_data([path]).values[:, 0].tolist() == [1, 2]
    assert csv.field_size_limit() == 131_072


class FeatherPart(Part):
    def __init__(self, path):
        self.table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        super().__init__(str(path), self.table.column_names)

    def read(self, places):
        return numbered(self.table.select(places).to_batches())


def test_a_format_needs_only_a_part_and_an_entry(tmp_path, monkeypatch, frame, assert_same):
    monkeypatch.setattr(formats, "FeatherPart", FeatherPart, raising=False)
    monkeypatch.setitem(FORMATS, ".feather", "mercer.readers.formats:FeatherPart")
    frame[:20].to_feather(tmp_path / "1.feather")
    frame[20:].to_csv(tmp_path / "2.csv", index=False)
    assert_same(open_data([tmp_path, frame]), open_data([frame, frame]))
