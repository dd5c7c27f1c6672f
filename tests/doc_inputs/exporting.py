import io

from PIL import Image

from tests.support.files import write_set


def prepare(folder):
    (folder / "notes.txt").write_text("Feed the cat.\nWalk the dog twice.\n", "utf-8")
    file = io.BytesIO()
    Image.new("RGB", (4, 4)).save(file, "PNG")
    rows = [{"image": file.getvalue(), "label": label} for label in (0, 1)]
    schema = {"image": {"type": "bytes"}, "label": {"type": "int32"}}
    write_set(folder / "pets.mindrecord", rows, schema, metadata={"classes": ["cat", "dog"]})
