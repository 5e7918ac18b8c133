import json
import shutil
from datetime import date
from html.parser import HTMLParser

from manifests.builders import coco, data_set, write

TAGS = {"html", "meta", "title", "style", "h1", "h2", "h3", "p", "div", "table", "tr", "th", "td"}
TAGS |= {"svg", "text", "polyline", "figure", "figcaption", "img", "h4", "b", "i", "span"}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_black_camera_scores_what_a_missing_one_does(trained, scenes, tmp_path, cli):
    # Labels that the barely trained model finds with the infrared camera, so that scores are not 0.
    data = shutil.copytree(scenes.parent, tmp_path / "data")
    labels = json.loads((data / "test.json").read_text())
    labels["annotations"] = json.loads((trained / "results_infrared.json").read_text())[::10]
    write(data / "test.json", json.dumps(labels))
    runs = []
    for output in (tmp_path / "a", tmp_path / "b"):
        printed = cli(
            "evaluate",
            "--weights",
            trained / "model_final.pth",
            "--data",
            data / "data.yaml",
            "--output",
            output,
            "--faults",
        )
        runs.append(json.loads((output / "fault_benchmark.json").read_text()))
    assert runs[0] == runs[1]
    assert "infrared shifted 16 px" in printed
    assert "infrared shifted 16 px" in Page(output / "report.html").text

    alone, faults = (
        json.loads((output / "modality_benchmark.json").read_text())["infrared"]["AP"],
        runs[0]["visible"],
    )
    assert alone > 20
    for fault in ("missing", "black", "saturated", "stale"):
        assert (faults[fault]["noticed"], faults[fault]["guarded AP"]) == (100, alone)
    assert faults["black"]["unguarded AP"] != alone
    for fault in ("noisy", "blurred", "shifted 2 px"):
        assert (faults[fault]["noticed"], faults[fault]["guarded AP"]) == (
            0,
            faults[fault]["unguarded AP"],
        )


def test_the_report_is_one_file_in_which_names_stay_text(tmp_path, cli):
    key, name = "<b onload=x>&amp;", "<script>alert(1)</script>"
    objects = {key: [("person", 4, 2, 10, 20)], "plain": [("car", 4, 2, 10, 20)]}
    manifest = data_set(tmp_path, objects=objects, classes=[name, "car"], rename={"person": name})
    results = [item | {"score": 0.9} for item in coco(objects)["annotations"]]
    files = [
        f"{mode}={write(tmp_path / f'{mode}.json', json.dumps(found))}"
        for mode, found in [("both", results), ("visible", results[1:]), ("infrared", results)]
    ]
    cli(
        "evaluate",
        "--data",
        manifest,
        "--split",
        "train",
        "--output",
        tmp_path,
        "--results",
        *files,
    )
    page = Page(tmp_path / "report.html")
    assert set(page.tags) <= TAGS
    assert (page.tags.count("svg"), page.tags.count("img")) == (6, 3)
    assert all(link.startswith("data:image/") for link in page.links)
    assert f"AP {name}" in page.text
    assert (
        f"{key}both cameras: 1 found, 0 missed, 0 falsevisible only: 0 found, 1 missed" in page.text
    )
    assert f"both.json, visible.json, infrared.json on {tmp_path.name}, train" in page.text
    assert str(date.today()) in page.text
