from tests.support.files import write_set
from tests.support.images import jpeg


def prepare(folder):
    schema = {"image": {"type": "bytes"}, "label": {"type": "int32"}, "caption": {"type": "string"}}
    rows = [{"image": jpeg(n), "label": n % 3, "caption": f"photo {n}"} for n in range(6)]
    write_set(folder / "pets.mindrecord", rows, schema, metadata={"classes": ["cat", "dog", "puppy"]})
    (folder / "marks.txt").write_text("3\n")
    (folder / "notes.txt").write_text("Hello\nworld\n")
