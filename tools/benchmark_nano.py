"""Times scarf-nano beside two bare YOLO networks, one for each camera, at the same resolution."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from race.ours import exported_file
from race.timing import time_everything
from scarf_detr.checkpoint import load_model
from scarf_detr.export import export_onnx
from scarf_detr_command.console import plain_errors
from scarf_runtime.engines.onnxruntime import open_session
from scarf_runtime.tables import format_rows
from scarf_runtime.zoo import DEFAULT_MODEL


@plain_errors()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="+", type=Path, help="YOLO exports, one for each input size")
    args = parser.parse_args()
    model, cfg, classes = load_model(DEFAULT_MODEL, ["MODEL.DEVICE", "cpu"])
    with TemporaryDirectory() as temporary_directory:
        our_directory = Path(temporary_directory, "ours")
        peer_directory = Path(temporary_directory, "peer")
        peer_directory.mkdir()
        sizes = []
        for peer in args.peers:
            height, width = open_session(peer, "cpu").get_inputs()[0].shape[2:]
            sizes.append(size := (height, width))
            exported_file(peer_directory, size).symlink_to(peer.resolve())
            export_onnx(model, cfg, classes, size, exported_file(our_directory, size))
        models = {DEFAULT_MODEL: our_directory}
        print(format_rows(time_everything("two YOLOs", [peer_directory] * 2, models, sizes)))


if __name__ == "__main__":
    main()
