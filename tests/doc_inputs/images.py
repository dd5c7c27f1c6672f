from tests.doc_inputs import readme
from tests.support.images import (
    jpeg,
    pack,
    picture,
    saved,
    write_cifar,
    write_files,
    write_images,
)


def prepare(folder):
    pets = write_images(folder / "pets", "cat/1.jpg", "cat/2.jpg", "dog/1.jpg")
    write_files(pets, {"dog/2.gif": saved(picture(), "GIF"), "dog/.DS_Store": b""})
    pack(write_images(folder / "more", "cat/3.jpg", "dog/3.jpg"), folder / "more-pets.zip")
    write_files(folder, {"labels.csv": "path,label\ncat/1.jpg,asleep\ndog/1.jpg,awake\n"})
    write_files(folder / "downloads", {"cat/1.jpg": jpeg(), "cat/2.jpg": jpeg()[:-300], "dog/1.jpg": jpeg()})
    contest = write_images(folder / "contest", "train/1.jpg", "train/2.jpg", "test/3.jpg")
    write_files(contest, {"train.csv": "id,label\n1,cat\n2,dog\n"})
    write_cifar(folder / "cifar" / "cifar-100-python", "python", hundred=True)
    pack(folder / "cifar", folder / "cifar-100-python.tar.gz")
    files = {
        "plates.txt": 'a.jpg\t007\nb.jpg\t"Hi"\n',
        "tags.csv": "path,tags\na.jpg,road car\nb.jpg,road\n",
        "ocr.json": '{"image": {"type": "bytes"}, "label": {"type": "string"}}',
    }
    write_files(write_images(folder, "a.jpg", "b.jpg"), files)
    readme.prepare(folder)
