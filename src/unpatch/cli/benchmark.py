from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unpatch import defaults
from unpatch.cli import shell
from unpatch.errors import UnpatchError, needs_extra


def benchmark(
    photos: Annotated[Path, Argument(help="A folder of clean photos, or one that `unpatch dataset` wrote.")],
    out: shell.OutFolder,
    method: Annotated[
        list[str] | None,
        Option(
            help="ENCODER+CLASSIFIER such as vit+sgd, finetune-mobilenetv2, windows, shipped, a detector file or "
            "module:factory. Repeatable. By default the paper's ten pairs and ours."
        ),
    ] = None,
    train_patch: Annotated[list[str] | None, Option(help="Train on this patch only, by name. Repeatable.")] = None,
    save: Annotated[bool, Option("--save", help="Save each pair, for each --train-patch, as a detector file.")] = False,
    patches: shell.Patches = None,
    clean: shell.CleanCount = defaults.PAPER_PHOTOS,
    patched: shell.PatchedCount = defaults.PAPER_PHOTOS,
    seed: shell.Seed = defaults.SEED,
    cache: shell.Cache = None,
    device: shell.Device = defaults.LAB_DEVICE,
    precision: shell.Precision = defaults.PRECISION,
    ray: shell.Ray = None,
) -> None:
    """Run the paper's detection benchmark: seen and unseen patches, with and without noise."""
    from unpatch.threats import PatchDataset, SavedDataset, load_patches
    from unpatch.threats.dataset import Dataset
    from unpatch.threats.dataset_files import MANIFEST

    if save and not train_patch:
        raise UnpatchError("--save needs --train-patch, such as patch4: each file is as large as its encoder")
    with needs_extra("lab"), shell.progress_display() as progress, shell.cluster_at(ray) as cluster:
        from unpatch.benchmark import FeatureCache, make_methods, run_benchmark, save_pairs, write_benchmark
        from unpatch.benchmark.methods import OURS, PAPER_PAIRS
        from unpatch.benchmark.protocol import MEAN

        features = FeatureCache(cache or out / "cache", device, precision, progress, cluster)
        dataset: Dataset
        if (photos / MANIFEST).is_file():
            dataset = SavedDataset(photos)
        else:
            dataset = PatchDataset(photos, load_patches(patches), clean, patched, seed, progress=progress)
        methods = make_methods(method or PAPER_PAIRS + OURS, features, seed)
        results = run_benchmark(dataset, methods, out, photos.resolve().name, train_patch, progress)
        write_benchmark(results, out)
        for path in save_pairs(dataset, methods, train_patch or [], out / "detectors") if save else []:
            shell.say(f"Detector: {path}")
    means = [result for result in results if (result.train_patch, result.metric) == (MEAN, "accuracy")]
    shell.print_records(
        [{"method": r.method, "setting": r.setting, "accuracy": r.value, "low": r.low, "high": r.high} for r in means]
    )
    shell.say(f"Report: {out / 'report.html'}")
