from tests.support.images import write_files, write_images


def prepare(folder):
    files = {
        "plates.txt": 'a.jpg\t007\nb.jpg\t"Hi"\n',
        "tags.csv": "path,tags\na.jpg,road car\nb.jpg,road\n",
        "ocr.json": '{"image": {"type": "bytes"}, "label": {"type": "string"}}',
    }
    write_files(write_images(folder, "a.jpg", "b.jpg"), files)
