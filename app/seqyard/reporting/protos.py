"""TensorBoard's protos for which it has no maker that works without TensorFlow."""

import io
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.custom_scalar import metadata as layouts
from tensorboard.plugins.histogram import metadata as histograms
from tensorboard.plugins.image import metadata as images
from tensorboard.util.tensor_util import make_tensor_proto

from seqyard.data.batch import Array
from seqyard.objectives.checks import check_3d

_BUCKETS = 30


def histogram_pb(tag: str, values: Array) -> Any:
    finite = values[np.isfinite(values)].astype(np.float64)
    counts, edges = np.histogram(finite, _BUCKETS)
    buckets = np.stack([edges[:-1], edges[1:], counts], axis=1)
    return _summary(tag, buckets, histograms.create_summary_metadata("", ""))


def image_pb(tag: str, pixels: Array) -> Any:
    check_3d(pixels)
    Image.fromarray(pixels).save(png := io.BytesIO(), "PNG", compress_level=3)
    height, width, _ = pixels.shape
    parts = np.array([b"%d" % width, b"%d" % height, png.getvalue()], object)
    return _summary(tag, parts, images.create_summary_metadata("", ""))


def layout_pb(categories: Mapping[str, Mapping[str, Iterable[str]]]) -> Any:
    """For Custom Scalars: each category's charts, and each chart's tags as regular expressions."""
    layout = layout_pb2.Layout()
    for title, charts in categories.items():
        category = layout.category.add(title=title)
        for name, tags in charts.items():
            category.chart.add(title=name).multiline.tag.extend(tags)
    content = np.array(layout.SerializeToString(), object)
    return _summary(layouts.CONFIG_SUMMARY_TAG, content, layouts.create_summary_metadata())


def _summary(tag: str, values: Array, metadata: Any) -> Any:
    return Summary(value=[Summary.Value(tag=tag, tensor=make_tensor_proto(values), metadata=metadata)])
