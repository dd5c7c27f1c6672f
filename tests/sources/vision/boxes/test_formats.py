import tempfile
from dataclasses import replace
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import mrtool
from tests.support.boxes import FORMATS, HEIGHT, NAMES, WIDTH, write_boxes
from tests.support.images import jpeg, metadata_of, rows_in

SPANS = [st.lists(st.integers(0, side), min_size=2, max_size=2).map(sorted) for side in (WIDTH, HEIGHT)]
BOXES = st.builds(lambda kind, xs, ys: (kind, xs[0], ys[0], xs[1], ys[1]), st.integers(0, 2), *SPANS)
IMAGES = st.lists(st.lists(BOXES, max_size=4), min_size=1, max_size=4).filter(any)
STORED = {
    "yolov3": lambda kind, a, b, c, d: [a, b, c, d, kind],
    "ssd": lambda kind, a, b, c, d: [b, a, d, c, kind + 1],
    "faster-rcnn": lambda kind, a, b, c, d: [a, b, c, d, kind + 1, 0],
}


@settings(max_examples=10)
@given(IMAGES, st.sampled_from(list(STORED)))
def test_every_format_and_the_export_give_the_same_rows(images, schema):
    expected = [
        (jpeg(n), [STORED[schema](*box) for box in boxes] or [[0, 0, 0, 0, 0, 1]])
        for n, boxes in enumerate(images)
        if boxes or schema == "faster-rcnn"
    ]

    def check(source, output):
        mrtool.convert(replace(source, trainer=schema), output, workers=1)
        assert [(row["image"], row["annotation"]) for row in rows_in(output)] == expected, source
        assert metadata_of(output)["classes"] == ["background", *NAMES][schema == "yolov3" :]

    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        for kind in FORMATS:
            own = {"order": "xyxy", "first_class": 0} if kind == "Boxes" else {}
            source = getattr(mrtool, kind)(write_boxes(top / kind, kind, images), classes=NAMES, **own)
            check(source, top / f"{kind}.mr")
        mrtool.export(top / "Yolo.mr", top / "back.json", format="coco")
        for place, (image, _) in enumerate(expected):
            (top / f"row-{place}.jpg").write_bytes(image)
        check(mrtool.Coco(top / "back.json"), top / "back.mr")
