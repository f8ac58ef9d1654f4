import numpy as np
import pytest

import mercer
from mercer.features.files import Features, Model
from mercer.features.sources import is_feature_source, open_corpus

TEXTS = ("The café opened at nine, as usual.", "Nobody came before the rain had stopped.")


def test_images_are_found_in_subfolders_and_other_files_are_noted(pictures):
    (pictures / "more").mkdir()
    (pictures / "0.png").rename(pictures / "more" / "A.PNG")
    (pictures / "more" / "loop").symlink_to(pictures)
    (pictures / "._1.png").touch()
    (pictures / "labels.csv").touch()
    source = open_corpus(pictures)
    assert source.labels == ("1.png", "2.png", "3.png", "more/A.PNG")
    assert "labels.csv" in source.notes[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \n\n"])
def test_texts_are_the_same_however_the_file_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "texts.TXT"
    path.write_bytes(newline.join(TEXTS).encode(encoding))
    assert open_corpus(path).labels == TEXTS
    assert is_feature_source(path)


def test_a_poor_generators_gibberish_is_still_read_as_utf8(rng, tmp_path):
    gibberish = "".join(map(chr, rng.integers(200, 1200, size=500)))
    (tmp_path / "texts.txt").write_text(gibberish, "utf-8")
    assert open_corpus(tmp_path / "texts.txt").labels == (gibberish,)


def test_a_stray_nul_does_not_change_the_encoding(tmp_path):
    (tmp_path / "texts.txt").write_text(f"{TEXTS[0]}\0\n{TEXTS[1]}\n", "utf-8")
    assert open_corpus(tmp_path / "texts.txt").labels[1] == TEXTS[1]


def test_a_late_bad_byte_does_not_garble_the_other_texts(tmp_path):
    (path := tmp_path / "texts.txt").write_bytes(
        "Ça va très bien.\n".encode() * 70_000 + b"\xe9 a\n"
    )
    with pytest.raises(ValueError, match="mixes encodings"):
        open_corpus(path)


def test_json_lines_hold_texts_of_several_lines(tmp_path):
    path = tmp_path / "texts.jsonl"
    path.write_text('"a\\nb"\n\n{"text": "c", "id": 1}\n')
    assert open_corpus(path).labels == ("a\nb", "c")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '"a"\n{"id": 1}', "line 2 of"),
        ("a.jsonl", "words", "line 1 of .* is not JSON"),
        ("a.txt", "\n\n", "has no texts"),
        ("a.csv", "a,b\n1,2", "give a folder of images"),
    ],
)
def test_a_file_without_texts_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        open_corpus(tmp_path / name)


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " ", "   ", ", "])
def test_a_table_in_a_txt_file_is_not_taken_for_prose(tmp_path, separator):
    rows = [["kind", "island", "sex", "mass"], *[["Adelie", "Dream", "male", "3.5"]] * 20]
    path = tmp_path / "table.txt"
    path.write_text("\n".join(map(separator.join, rows)))
    assert not is_feature_source(path)


def test_sentences_with_a_number_each_are_prose(tmp_path):
    path = tmp_path / "texts.txt"
    path.write_text(
        "".join(f"My order {one} has still not come after a week.\n" for one in range(20))
    )
    assert is_feature_source(path)


def test_only_images_and_recorded_features_are_feature_sources(tmp_path, pictures):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "0.parquet").touch()
    np.save(tmp_path / "bare.npy", np.ones((2, 2)))
    Features(np.ones((2, 2)), "", Model("m", "image", "0")).save(tmp_path / "recorded.npy")
    names = ["pictures", "recorded.npy", "bare.npy", "parts", "absent.txt"]
    assert [name for name in names if is_feature_source(tmp_path / name)] == names[:2]


@pytest.mark.parametrize(
    ("line", "expected"),
    [('"hi"', True), ('{"text": "a \\"b\\""}', True), ('{"text": "hi", "stars": 4}', False)],
)
def test_json_lines_are_texts_unless_they_have_more_fields(tmp_path, line, expected):
    (tmp_path / "a.jsonl").write_text(f"{line}\n" * 3)
    assert is_feature_source(tmp_path / "a.jsonl") == expected


def test_features_saved_as_text_are_not_embedded_as_prose(tmp_path):
    (tmp_path / "a.txt").write_text("1.5e-01 -2.0e+00\n3,4\n")
    with pytest.raises(ValueError, match="holds numbers"):
        open_corpus(tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("images", "tables", "expected"),
    [(1, 0, True), (2, 1, False), (30, 400, False), (30, 1, True), (30, 30, True)],
)
def test_charts_beside_tables_are_not_the_data(images, tables, expected, tmp_path, monkeypatch):
    for suffix, count in (".png", images), (".json", tables):
        for number in range(count):
            (tmp_path / f"{number}{suffix}").touch()
    monkeypatch.setenv("HOME", str(tmp_path))
    assert is_feature_source(tmp_path) == is_feature_source("~") == expected


def test_features_under_the_home_folder_must_share_a_model(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in "xy":
        Features(np.eye(9), "", Model(name, "image", name)).save(tmp_path / f"{name}.npy")
    for function in mercer.compare, mercer.kid:
        with pytest.raises(ValueError, match="model"):
            function("~/x.npy", "~/y.npy")
