"""Score a checkpoint, or any detector's results, on the modality-incomplete benchmark."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from scarf_runtime.errors import InputError, check_choice
from scarf_runtime.progress import show_progress
from scarf_runtime.zoo import DEFAULT_MODEL, resolve_export

from .arguments import (
    ANY_WEIGHTS,
    DEFAULT_WEIGHTS,
    add_backend,
    add_overrides,
    add_threshold,
    split_overrides,
)
from .console import log_to_console
from .loading import load_extension


def add_arguments(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--weights", metavar="W", help=f"{ANY_WEIGHTS} {DEFAULT_WEIGHTS}")
    source.add_argument(
        "--results",
        nargs="+",
        metavar="MODE=FILE",
        help="COCO result files, or predict's or Ultralytics' output: both=a.json visible=b/ ...",
    )
    add = parser.add_argument
    add("--data", required=True, metavar="M", help="a manifest")
    add("--split", help="the manifest's split to score (default: test, or else val)")
    add("--output", required=True, type=Path, metavar="DIR", help="for the scores and report")
    add(
        "--image-ids",
        choices=["file-name", "labels", "stems"],
        help="how COCO result files name images (default: the first of these that fits them all)",
    )
    add(
        "--category-ids",
        choices=["labels", "from-0", "from-1"],
        help="whether their category_id is the labels' id, or counts the classes from 0 or 1",
    )
    add_threshold(parser, "the score at which errors are counted")
    add("--faults", action="store_true", help="also score with each camera failing in nine ways")
    add_backend(parser)
    add_overrides(parser)


def run(args: Namespace) -> None:
    if args.threshold != "auto" and not 0 <= args.threshold <= 1:
        raise InputError(f"--threshold is {args.threshold}. Give a score from 0 to 1.")
    if args.weights is None and not args.results:
        args.weights = DEFAULT_MODEL
    if args.weights and (args.image_ids or args.category_ids):
        raise InputError("--image-ids and --category-ids are for result files. Give --results.")
    load_extension()
    from scarf_detr.engine.evaluate import evaluation_folder
    from scarf_detr.evaluation import RESULT_FILE
    from scarf_detr.evaluation.folder import REPORT_FILE

    log_to_console()
    folder = evaluation_folder(args.output)
    (_score_a_model if args.weights else _score_results)(args, folder)
    print(f"Wrote {folder / RESULT_FILE} and {folder / REPORT_FILE}")


def _score_a_model(args: Namespace, path: Path) -> None:
    from scarf_detr.config.unread import OF_TRAINING
    from scarf_detr.engine.evaluate import build_evaluator, run_benchmark, write_scores
    from scarf_detr.evaluation.evaluator import score_folder
    from scarf_detr.evaluation.folder import FAULT_FILE, REPORT_FILE
    from scarf_detr.evaluation.scored import About, model_name
    from scarf_detr.evaluation.table import fault_rows
    from scarf_detr.inference.faults import score_faults
    from scarf_detr.inference.onnx_model import load_onnx
    from scarf_detr.inference.opening import open_checkpoint
    from scarf_runtime.onnx_backend import is_onnx
    from scarf_runtime.output_directory import OutputDirectory
    from scarf_runtime.tables import format_rows

    model: Any
    options = args.backend, args.precision
    weights = resolve_export(args.weights) if args.backend else args.weights
    if is_onnx(weights):
        model, cfg, classes = load_onnx(weights, args.opts, *options)
    else:
        model, cfg, classes = open_checkpoint(args.weights, args.opts, OF_TRAINING, *options)
    evaluator = build_evaluator(cfg, _dataset(cfg, args), classes)
    _with_threshold(evaluator.benchmark, args)
    with OutputDirectory(path).lock():
        # This refuses a user's file that is in the way, before any time is spent.
        score_folder(path, cfg.INPUT.MODALITIES, REPORT_FILE, *[FAULT_FILE] * args.faults)
        scores, about = run_benchmark(cfg, model, evaluator), About(model_name(args.weights))
        write_scores(cfg, evaluator, scores, path, about)
        if args.faults:
            faults = score_faults(
                cfg, model, evaluator, lambda x: show_progress(x, len(x), "Faults")
            )
            write_scores(cfg, evaluator, scores, path, about, faults)
            print(format_rows(fault_rows(faults)))


def _score_results(args: Namespace, path: Path) -> None:
    from scarf_detr.config import CONFIG_DIR, load_config
    from scarf_detr.config.unread import refuse_model_keys
    from scarf_detr.evaluation import Benchmark, format_scores, read_results
    from scarf_detr.evaluation.folder import REPORT_FILE, ScoreFolder
    from scarf_detr.evaluation.report import html_report
    from scarf_detr.evaluation.result_ids import IdScheme
    from scarf_detr.evaluation.scored import About, model_name
    from scarf_runtime.files import write_text
    from scarf_runtime.output_directory import OutputDirectory
    from scarf_runtime.rig import Rig

    if args.faults or args.backend or args.precision != "fp32":
        raise InputError("--faults, --backend and --precision are for a model. Give --weights.")
    base, (pairs, overrides) = CONFIG_DIR / "base.yaml", split_overrides(args.results, args)
    cfg = load_config(base, overrides)
    refuse_model_keys(cfg, load_config(base))
    cameras, options = cfg.INPUT.MODALITIES, (cfg.TEST.MIX_SEED, cfg.TEST.SCORED_DETECTIONS)
    benchmark = _with_threshold(Benchmark(_dataset(cfg, args), cameras, *options), args)
    files = _files_by_mode(pairs, ["both", *cameras])
    id_scheme = IdScheme(args.image_ids, args.category_ids)
    found = {mode: read_results(file, benchmark, mode, id_scheme) for mode, file in files.items()}
    scores = benchmark.score(found)
    print(format_scores(scores, cameras, benchmark.thresholds))
    about = About(", ".join(dict.fromkeys(map(model_name, files.values()))), benchmark.title)
    with (
        OutputDirectory(path).lock(),
        ScoreFolder(path, [REPORT_FILE], files.values()).replacing() as staging_path,
    ):
        benchmark.save(scores, staging_path, about)
        page = html_report(benchmark, scores, about.model, Rig.from_config(cfg.INPUT))
        write_text(staging_path / REPORT_FILE, page)


def _with_threshold(benchmark: Any, args: Namespace) -> Any:
    benchmark.thresholds = benchmark.thresholds.unless(args.threshold)
    return benchmark


def _dataset(cfg: Any, args: Namespace) -> str:
    from scarf_detr.engine import use_manifest

    splits = use_manifest(cfg, args.data)
    name = args.split or ("val" if "val" in splits and "test" not in splits else "test")
    check_choice(f"{args.data}: --split", name, splits)
    if name == "val" and not args.split:
        print(f"{args.data} has no test split, so val is scored.")
    return splits[name]


def _files_by_mode(pairs: list[str], modes: list[str]) -> dict[str, str]:
    files = {}
    for pair in pairs:
        mode, _, file = pair.partition("=")
        if mode not in modes or mode in files or not file:
            raise InputError(f"--results has {pair!r}. Give MODE=FILE once for any of {modes}.")
        files[mode] = file
    return files
