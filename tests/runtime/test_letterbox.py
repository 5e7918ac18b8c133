import numpy as np

from scarf_runtime.boxes import Boxes
from scarf_runtime.letterbox import pad_grid, remove_padding

EXTENT = np.array([0.5, 1], np.float32)


def test_remove_padding_rescales_clips_and_drops_boxes():
    corners = np.array([[0.1, 0.2, 0.25, 0.4], [0.4, 0, 0.8, 1], [0.6, 0, 0.9, 1]], np.float32)
    result = remove_padding(Boxes(corners, np.ones(3), np.arange(3)), EXTENT)
    np.testing.assert_allclose(result.boxes, [[0.2, 0.2, 0.5, 0.4], [0.8, 0, 1, 1]])
    assert result.classes.tolist() == [0, 1]


def test_pad_grid_moves_coverage_with_the_image():
    grid = np.zeros((64, 64), np.float32)
    grid[:, 16:48] = 1
    assert np.flatnonzero(pad_grid(grid, EXTENT)[0]).tolist() == list(range(8, 24))
