import contextlib
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.io import savemat

from unpatch import UnpatchError
from unpatch.audit.coco import Matches, read_annotations
from unpatch.audit.labels import folder_labels, read_labels
from unpatch.models.class_names import ClassNames

IMAGENET, ROOT = ClassNames(1000), Path("/photos")


def under(*names):
    return [ROOT / name for name in names]


def from_table(tmp_path, text, *names):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    return read_labels(tmp_path / "labels.csv", ROOT, under(*names), IMAGENET)


def test_a_subset_of_imagenets_folders_gets_the_true_indices():
    assert folder_labels(ROOT, under("val/n02102040/a.jpg", "val/n03888257/b.jpg", "Golf_Ball/c.jpg"), IMAGENET) == [
        217,
        701,
        574,
    ]


def test_a_whole_name_outranks_a_synonym():
    assert [IMAGENET.index(name) for name in ("missile", "projectile", "projectile, missile")] == [657, 744, 744]


def test_vocs_spellings_are_read_and_a_box_that_is_no_number_is_refused_by_name(tmp_path):
    def read(box):
        document = {"images": [{"id": 7, "file_name": "a.jpg"}], "categories": [{"id": 1, "name": "tvmonitor"}]}
        (tmp_path / "a.json").write_text(
            json.dumps(document | {"annotations": [{"image_id": 7, "category_id": 1, "bbox": box}]})
        )
        return read_annotations(tmp_path / "a.json", under("a.jpg"), {72: "tv"})

    assert read([1, 2, 3, 4])[0][0]["category"] == "tv"
    with pytest.raises(UnpatchError, match="the image 7 is not a box"):
        read([1, float("nan"), 3, 4])


def test_a_users_own_classes_are_numbered_as_imagefolder_does():
    assert folder_labels(ROOT, under("dog/a.jpg", "cat/b.jpg"), ClassNames(2)) == [1, 0]
    assert folder_labels(ROOT, under("dog/a.jpg", "cat/b.jpg"), ClassNames(2, ["dog", "cat"])) == [0, 1]


def test_photos_outside_class_folders_have_no_labels():
    assert folder_labels(ROOT, under("a.jpg", "b.jpg"), IMAGENET) is None
    assert folder_labels(ROOT, under("val/a.jpg"), IMAGENET) is None


@pytest.mark.parametrize("other", ["unicorn/b.jpg", "b.jpg", "1000/b.jpg", "crane/b.jpg"])
def test_a_folder_that_the_model_lacks_or_could_mean_two_classes_is_an_error(other):
    with pytest.raises(UnpatchError):
        folder_labels(ROOT, under("tench/a.jpg", other), IMAGENET)


@pytest.mark.parametrize(
    "text",
    [
        "file,class_index\nx/a.jpg,1\nb.JPG,954\nother.jpg,3\n",
        "\ufeffLabels 2026\r\nFile Name;Label\r\nC:\\data\\x\\a.jpg;Goldfish\r\n;\r\nb.jpg;banana\r\n",
        "image_id,wnid\na,n01443537\nb,n07753592\n",
        "ImageId,PredictionString\na,n01443537 1 2 30 40 n01443537 5 6 70 80 \nb,n07753592 0 0 9 9\n",
        "x/a.jpg 1\r\n\r\nb.JPG\t954\r\n",
        ",path,target\n0,./x/a.jpg,1.0\n1,b.jpg,954.0\n",
    ],
)
def test_label_tables_as_people_save_them(tmp_path, text):
    assert from_table(tmp_path, text, "x/a.jpg", "b.jpg") == [1, 954]


def test_one_name_in_two_folders_goes_by_its_path(tmp_path):
    assert from_table(tmp_path, "file,label\ny/a.jpg,2\nx/a.jpg,1\na.jpg,3", "x/a.jpg", "y/a.jpg", "a.jpg") == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,label\nx/a.jpg,1\ny/a.jpg,1000", "line 3: the model has no class '1000'"),
        ("file,label\nx/a.jpg,1\nx/a.jpg,2", "different labels"),
        ("file,label\na.jpg,1", "fits both"),
        ("file,label\nb.jpg,1", "no row for"),
        ("x/a.jpg,1", "no header"),
    ],
)
def test_a_doubtful_table_names_the_cause(tmp_path, text, cause):
    with pytest.raises(UnpatchError, match=cause):
        from_table(tmp_path, text, "x/a.jpg", "y/a.jpg")


@given(seed=st.integers(0, 10**6))
def test_map_equals_pycocotools_with_crowds_empty_photos_and_gaps_in_the_ids(tmp_path_factory, seed):
    rng, ids = np.random.default_rng(seed), {"person": 1, "stop sign": 13, "toothbrush": 90}
    boxes, found = [], []
    for number in range(1, 25):
        box, where = rng.uniform(20, 80, 4), {"image_id": int(rng.integers(1, 6)), "name": str(rng.choice(list(ids)))}
        where["category_id"] = ids[where["name"]]
        boxes.append(
            where | {"id": number, "bbox": box.tolist(), "area": box[2] * box[3], "iscrowd": int(number % 7 == 0)}
        )
        for image in (where["image_id"], int(rng.integers(1, 7))):
            found.append(
                where
                | {"image_id": image, "bbox": (box + rng.normal(0, 3, 4)).tolist(), "score": round(rng.random(), 1)}
            )
    images = [{"id": number, "file_name": f"{number}.jpg"} for number in range(1, 7)]
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    path = tmp_path_factory.mktemp("coco") / "instances.json"
    path.write_text(json.dumps({"info": {}, "images": images, "annotations": boxes, "categories": categories}))
    truths = read_annotations(path, under(*(image["file_name"] for image in images)), dict(enumerate(ids)))
    ours = [
        [{"bbox": f["bbox"], "score": f["score"], "category": f["name"]} for f in found if f["image_id"] == n]
        for n in range(1, 7)
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        reference = COCOeval(coco := COCO(path), coco.loadRes(found), "bbox")
        reference.evaluate(), reference.accumulate(), reference.summarize()
    assert Matches(truths, ours).mean_average_precision(np.arange(6)) == pytest.approx(reference.stats[0])
    with pytest.raises(UnpatchError, match="classes that the model lacks"):
        read_annotations(path, under(*(image["file_name"] for image in images)), {0: "giraffe"})


@pytest.mark.parametrize("given", ["kit.tar.gz", "kit", "kit/data/ILSVRC2012_validation_ground_truth.txt"])
def test_imagenets_development_kit_gives_the_usual_indices(tmp_path, given):
    data = tmp_path / "kit/data"
    data.mkdir(parents=True)
    # Its own first two classes are the kit fox and the English setter.
    synsets = np.array([(1, "n02119789"), (2, "n02100735")], [("ILSVRC2012_ID", object), ("WNID", object)])
    savemat(data / "meta.mat", {"synsets": synsets[:, None]})
    (data / "ILSVRC2012_validation_ground_truth.txt").write_text("2\n1\n2\n")
    shutil.make_archive(tmp_path / "kit", "gztar", tmp_path, "kit")
    photos = [tmp_path / f"val/ILSVRC2012_val_0000000{number}.JPEG" for number in (2, 3)]
    assert read_labels(tmp_path / given, tmp_path / "val", photos, ClassNames(1000)) == [278, 212]
    (data / "meta.mat").unlink()
    with pytest.raises(UnpatchError, match="whole development kit"):
        read_labels(data, tmp_path / "val", photos, ClassNames(1000))
