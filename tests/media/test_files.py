import pytest

from unpatch import UnpatchError
from unpatch.media import FileSearch
from unpatch.storage.tables import read_table, write_table
from unpatch.storage.writing import claim_folder, replacing


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


def test_pictures_are_found_once_and_the_rest_counted(tmp_path):
    pictures = touch(tmp_path, "A.JPG", "b/café au lait.JPEG", "b/c/[1].png")
    touch(tmp_path, ".DS_Store", "._A.jpg", "b/Thumbs.db")
    (tmp_path / "b/loop").symlink_to(tmp_path)
    (tmp_path / "b/link.jpg").symlink_to(pictures[0])
    search = FileSearch([tmp_path, tmp_path / "b", pictures[2]])
    assert sorted(search) == sorted(pictures)
    assert search.passed_over == 3


def test_a_file_named_before_its_folder_is_found_once(tmp_path):
    pictures = touch(tmp_path, "a.png", "b.png")
    assert list(FileSearch([pictures[1], tmp_path])) == pictures[::-1]


def test_globs_reach_into_folders(tmp_path):
    wanted, _ = touch(tmp_path, "x/y/a.png", "x/b.jpg")
    assert list(FileSearch(f"{tmp_path}/**/*.png")) == [wanted]


@pytest.mark.parametrize("suffix", ["", "/*.jpg"])
def test_a_source_without_pictures_is_refused_at_once(tmp_path, suffix):
    touch(tmp_path, "notes.txt")
    with pytest.raises(UnpatchError, match="no pictures"):
        FileSearch(f"{tmp_path}{suffix}")


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "result").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as partial:
        partial.write_text("ne")
        raise KeyboardInterrupt
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("result", "old")]


def test_a_folder_takes_only_the_job_that_claimed_it(tmp_path):
    for _ in range(2):
        claim_folder(tmp_path / "out", "job", 1, {"seed": 1})
    with pytest.raises(UnpatchError, match=r"other settings \(seed\)"):
        claim_folder(tmp_path / "out", "job", 1, {"seed": 2})
    with pytest.raises(UnpatchError, match="other files"):
        claim_folder(tmp_path, "job", 1, {})


@pytest.mark.parametrize(
    "text",
    [
        "file,label\na.jpg,3\n",
        "\ufefffile,label\r\na.jpg,3\r\n",
        "File;LABEL\na.jpg;3\n;\n",
        "My labels,,\n\nnote, label ,file\n\nx,3 , a.jpg",
        'file\tlabel\n"a.jpg"\t3\n',
    ],
)
def test_tables_read_alike_however_they_were_saved(tmp_path, text):
    (path := tmp_path / "labels.csv").write_bytes(text.encode())
    assert [row for _, row in read_table(path, {"file": ["file"], "label": ["label"]})] == [
        {"file": "a.jpg", "label": "3"}
    ]


def test_written_text_is_no_formula(tmp_path):
    write_table(tmp_path / "t.csv", [{"name": "=1+1", "value": -0.5}])
    assert (tmp_path / "t.csv").read_text() == "name,value\n'=1+1,-0.5\n"
