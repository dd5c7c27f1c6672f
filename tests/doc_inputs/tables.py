from tests.support.tables import save, tfrecord


def prepare(folder):
    save(
        folder / "shops.csv",
        'zip,城市,rating,visits,hours\n01067,德累斯顿,4.5,120,"[9, 18]"\n10115,柏林,4,,"[8, 20]"\n',
    )
    save(folder / "pairs.jsonl", '{"translation": {"en": "Good morning", "de": "Guten Morgen"}}\n')
    save(folder / "reviews/train.csv", "text,label\ngood,1\nbad,0\n")
    save(folder / "reviews/test.csv", "text,label\nfine,1\n")
    save(folder / "photos.csv", "file,label\npics/1.jpg,0\n")
    save(folder / "pics/1.jpg", b"\xff\xd8\xff\xd9")
    records = tfrecord(
        {"image/encoded": [b"\xff\xd8\xff\xd9"], "image/class/label": [3], "image/format": [b"jpeg"]}
    )
    save(folder / "train-00000-of-00001", records)
    save(folder / "export.csv", "门店一览\n\n城市;评分\n北京;4,5\n".encode("gbk"))
