from samples import patch_folder, photo_folder

from unpatch.benchmark import feature_study
from unpatch.models import encoders
from unpatch.report.study import Table, latex, markdown
from unpatch.reproduce import Plan, reproduce

SMALL = "mobilenetv4_conv_small.e2400_r224_in1k"


def test_a_small_reproduction_writes_every_table_with_the_papers_values(tmp_path, monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError("offline")

    monkeypatch.setitem(encoders.PRESETS, "vit", f"{SMALL}:max")
    monkeypatch.setattr(feature_study, "CANDIDATES", {SMALL: ("mean", "max")})
    monkeypatch.setattr("torchvision.models.get_model", offline)
    plan = Plan(
        photo_folder(tmp_path / "imagenet", 10),
        photo_folder(tmp_path / "coco", 10, first=10),
        patches=patch_folder(tmp_path / "patches"),
        photos=5,
        light_photos=2,
        methods=("vit+sgd",),
        augmented=("vit+sgd", "vit+sgd+cutout"),
        classifiers=("resnet18", "alexnet"),
        object_detectors=("faster-rcnn",),
    )
    found = reproduce(plan, out := tmp_path / "out")
    assert set(found.not_measured) == {"alexnet", "faster-rcnn"}
    tables = (out / "tables.md").read_text()
    assert "| alexnet |  | not measured (paper 64.6) |" in tables
    assert "| resnet18 | 2 | 100.0 (34.2 to 100.0; paper 76.1) |" in tables
    assert {f"table{number}.tex" for number in range(3, 11)} <= {path.name for path in (out / "latex").iterdir()}
    assert (out / "report.html").read_text().count('src="data:image/png') == 6
    assert [path.name for path in (out / "detectors").iterdir()] == ["vit+sgd-patch1.onnx"]
    assert {(point.pooling, point.train_photos) for point in found.curves} >= {("mean", 1), ("max", 2)}


def test_names_stay_text_in_markdown_and_latex():
    table = Table("t", "Title", ["name"], [[r"a|b_<i>\input{x}"]])
    assert r"a\|b_\<i>\\input{x}" in markdown(table)
    assert r"a|b\_\textless{}i\textgreater{}\textbackslash{}input\{x\}" in latex(table)
