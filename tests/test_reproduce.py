import re
from functools import partial
from pathlib import Path

from samples import patch_folder, photo_folder, run

from unpatch.benchmark import feature_study
from unpatch.models import encoders
from unpatch.report.study import Table, latex, markdown
from unpatch.reproduce import Plan
from unpatch.reproduce.plan import STAND_INS

SMALL = "mobilenetv4_conv_small.e2400_r224_in1k"


def test_a_small_reproduction_writes_every_table_with_the_papers_values(tmp_path, monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError("offline")

    monkeypatch.setitem(encoders.PRESETS, "vit", f"{SMALL}:max")
    monkeypatch.setattr(feature_study, "CANDIDATES", {SMALL: ("mean", "max")})
    monkeypatch.setattr("torchvision.models.get_model", offline)
    monkeypatch.delitem(STAND_INS, "faster-rcnn")
    few_models = partial(
        Plan,
        methods=("vit+sgd",),
        augmented=("vit+sgd", "vit+sgd+cutout"),
        classifiers=("resnet18", "squeezenet"),
        object_detectors=("faster-rcnn",),
    )
    monkeypatch.setattr("unpatch.reproduce.Plan", few_models)
    out = tmp_path / "out"
    photos = ("--imagenet", photo_folder(tmp_path / "a", 10), "--coco", photo_folder(tmp_path / "b", 10, first=10))
    sizes = ("--quick", "--photos", 5, "--light-photos", 2)
    result = run("reproduce", *photos, "--patches", patch_folder(tmp_path / "patches"), *sizes, "--out", out)
    assert result.exit_code == 0
    assert re.findall(r"Not measured: ([\w-]+)", result.stderr) == ["squeezenet", "faster-rcnn"]
    tables = (out / "tables.md").read_text()
    assert "| squeezenet |  | not measured (paper 66.6) |" in tables
    assert f"| {SMALL}, a stand-in for squeezenet | 2 | 100.0 (34.2 to 100.0) |" in tables
    assert "| resnet18 | 2 | 100.0 (34.2 to 100.0; paper 76.1) |" in tables
    assert {f"table{number}.tex" for number in range(3, 11)} <= {path.name for path in (out / "latex").iterdir()}
    assert (out / "report.html").read_text().count('src="data:image/png') == 6
    assert [path.name for path in (out / "detectors").iterdir()] == ["vit+sgd-patch1.onnx"]
    assert f"{SMALL},max,2,unseen," in (out / "features.csv").read_text()


def test_quick_only_ever_shrinks_a_plan():
    plan = Plan(Path(), Path(), light_photos=1).quick()
    assert (plan.photos, plan.light_photos) == (8, 1)


def test_names_stay_text_in_markdown_and_latex():
    table = Table("t", "Title", ["name"], [[r"a|b_<i>\input{x}"]])
    assert r"a\|b_\<i>\\input{x}" in markdown(table)
    assert r"a|b\_\textless{}i\textgreater{}\textbackslash{}input\{x\}" in latex(table)
