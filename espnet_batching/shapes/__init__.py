"""Shape files to one columnar table, with every check on those files."""

from espnet_batching.shapes.keys import read_keys
from espnet_batching.shapes.labels import read_labels
from espnet_batching.shapes.table import ShapeTable, read_shapes, stream_name

__all__ = ["ShapeTable", "read_keys", "read_labels", "read_shapes", "stream_name"]
