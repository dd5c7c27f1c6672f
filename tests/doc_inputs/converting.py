from tests.doc_inputs import readme
from tests.support.images import write_images


def prepare(folder):
    names = (f"{month}/{kind}/{month}.jpg" for month in ("may", "june") for kind in ("cat", "dog"))
    write_images(folder / "photos", *names)
    readme.prepare(folder)
