"""List the trained models that come with Scarf-DETR, and the configs of the paper's."""

from argparse import ArgumentParser, Namespace

from scarf_runtime.cameras import CAMERAS
from scarf_runtime.zoo import read_catalog

_MODES = ["both", *CAMERAS]


def add_arguments(parser: ArgumentParser) -> None:
    pass


def _format_score_table(title: str, scores_by_name: dict[str, list[float]]) -> str:
    from scarf_runtime.tables import format_rows

    rows = [[title, *_MODES]]
    for name, scores in scores_by_name.items():
        missing_cells = ["-"] * (len(_MODES) - len(scores))
        rows.append([name, *(f"{score:.1f}" for score in scores), *missing_cells])
    return format_rows(rows)


def run(args: Namespace) -> None:
    catalog = read_catalog()
    for name, entry in catalog["trained"].items():
        print(f"--weights {name} finds {', '.join(entry['classes'])}.\n{entry['about']}")
        print(_format_score_table(entry["metric"], entry["scores"]), end="\n\n")
    print("The paper's models have no weights here. The figures are its own, and not reproduced.\n")
    print(_format_score_table("the paper's AP", catalog["paper"]))
