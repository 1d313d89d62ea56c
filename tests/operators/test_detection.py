"""NonMaxSuppression and the pools over regions, with more boxes than one tile holds."""

import numpy as np
import pytest
from harness import check_model, infer_outputs, normal

SUPPRESSION = "float[b,n,4] boxes, float[b,c,n] scores, int64[1] most, float[1] overlap, float[1] least"


def detections(batch, classes, count, most, least, side=600):
    random = np.random.default_rng(count)
    corners = random.uniform(0, side, (batch, count, 2))
    boxes = np.concatenate([corners, corners + random.uniform(10, 80, (batch, count, 2))], 2)
    scores = random.permutation(batch * classes * count).reshape(batch, classes, count) / (
        batch * classes * count
    )
    limits = {"most": [most], "overlap": np.float32([0.4]), "least": np.float32([least])}
    return {"boxes": np.float32(boxes), "scores": np.float32(scores), **limits}


@pytest.mark.parametrize("is_centred", [0, 1])
def test_suppression(is_centred, tmp_path):
    body = f"y = NonMaxSuppression<center_point_box={is_centred}>(boxes, scores, most, overlap, least)"
    feeds = [
        detections(1, 1, 1, 5, -1),
        detections(1, 2, 50, 5, 2),
        detections(1, 2, 40, 0, 0),
        detections(2, 3, 33, 4, 0.2, side=60),
        detections(1, 1, 3500, 2**63 - 1, 0),
        detections(2, 3, 900, 100, 0.1),
        detections(1, 2, 2500, 700, 0.01, side=3000),
        detections(1, 80, 700, 10, 0.99),
    ]
    check_model(infer_outputs(SUPPRESSION, body), tmp_path, *feeds)


def test_each_box_of_a_chain_frees_the_one_after_next(tmp_path):
    count = 2100
    starts = np.arange(count, dtype=np.float32) * 3
    boxes = np.stack([starts, 0 * starts, starts + 10, 0 * starts + 10], 1)
    feed = detections(1, 1, count, count, -1) | {
        "boxes": boxes[None],
        "scores": (1 - starts / 1e4)[None, None],
    }
    feed["overlap"] = np.float32([0.5])
    model = infer_outputs(SUPPRESSION, "y = NonMaxSuppression(boxes, scores, most, overlap, least)")
    check_model(model, tmp_path, feed)


def test_regions_of_any_size(tmp_path):
    model = infer_outputs(
        "float[2,11,h,w] x, float[n,4] boxes, int64[n] images, float[n,5] both",
        """y = RoiAlign<output_height=3, output_width=2>(x, boxes, images)
        y1 = RoiAlign<output_height=2, output_width=2, sampling_ratio=2, spatial_scale=0.5>(x, boxes, images)
        y2 = MaxRoiPool<pooled_shape=[2,3]>(x, both)""",
    )
    boxes = np.float32([[1, 2, 9, 7], [-40, -3, 8, 50], [3, 3, 3, 3], [0, 0, 20_000, 4], [30, 30, 44, 41]])
    images = np.int64([0, 1, 1, 0, 1])
    both = np.concatenate([np.float32(images[:, None]), boxes], 1)
    check_model(model, tmp_path, {"x": normal(2, 11, 13, 17), "boxes": boxes, "images": images, "both": both})


@pytest.mark.parametrize("tenths", [0, 3, 5, 7])
def test_overlaps_at_the_threshold_round_as_a_division_does(tenths, tmp_path):
    """Each image has one box inside another, and covers the threshold's share of it or a last place more."""
    sides = np.arange(1, 400, dtype=np.float32)
    inner = np.stack([np.nextafter(sides * tenths, 1e9 * way) for way in (-1, 1)] + [sides * tenths]).clip(0)
    boxes = np.zeros((inner.size, 2, 4), np.float32)
    boxes[:, :, 2], boxes[:, 0, 3], boxes[:, 1, 3] = (
        3,
        np.tile(sides * 10, 3),
        np.where(inner < 1e-9, 0, inner).ravel(),
    )
    scores = np.tile(np.float32([2, 1]), (inner.size, 1, 1))
    feed = {
        "boxes": boxes,
        "scores": scores,
        "most": [2],
        "overlap": np.float32([tenths / 10]),
        "least": np.float32([0]),
    }
    model = infer_outputs(SUPPRESSION, "y = NonMaxSuppression(boxes, scores, most, overlap, least)")
    check_model(model, tmp_path, feed)
