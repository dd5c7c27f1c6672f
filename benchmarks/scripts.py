"""For each job, a short script on the usual library. It moves the rows, and checks nothing.

A table is read with pyarrow and written as Parquet. An image is decoded in Pillow's draft mode, in one process, and
its bytes are appended to a file; its labels and boxes are not read. Each script imports only what it needs.
"""

import io
import json
import shutil
import struct
from itertools import islice


def _write_parquet(columns, output):
    import pyarrow as pa
    from pyarrow import parquet

    table = pa.table(columns)
    parquet.write_table(table, output / "a.parquet")
    return len(table)


def arrow_column(values):
    """An array of two dimensions becomes a column of lists, without a copy."""
    import pyarrow as pa

    if getattr(values, "ndim", 1) == 1:
        return pa.array(values)
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])


def table(source, output):
    from pyarrow import csv, parquet
    from pyarrow import json as arrow_json

    read = {".csv": csv.read_csv, ".jsonl": arrow_json.read_json, ".parquet": parquet.read_table}
    rows = read[source.suffix](source)
    parquet.write_table(rows, output / "a.parquet")
    return len(rows)


def excel(source, output):
    from openpyxl import load_workbook

    names, *rows = load_workbook(source, read_only=True).active.values
    return _write_parquet(dict(zip(names, zip(*rows))), output)


def array(source, output):
    import numpy as np

    return _write_parquet({"data": arrow_column(np.load(source))}, output)


def example_class():
    """As much of `tf.train.Example` as holds integers, since TensorFlow takes seconds to import."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    one, many = {"label": field.LABEL_OPTIONAL}, {"label": field.LABEL_REPEATED}
    messages = {
        "Int64List": [field(name="value", number=1, type=field.TYPE_INT64, **many)],
        "Feature": [field(name="int64_list", number=3, type_name="Int64List", **one)],
        "Entry": [
            field(name="key", number=1, type=field.TYPE_STRING, **one),
            field(name="value", number=2, type_name="Feature", **one),
        ],
        "Features": [field(name="feature", number=1, type_name="Entry", **many)],
        "Example": [field(name="features", number=1, type_name="Features", **one)],
    }
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for name, fields in messages.items():
        file.message_type.add(name=name, field=fields)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def tfrecord(source, output):
    parse, columns = example_class().FromString, {}
    with source.open("rb") as file:
        while head := file.read(12):
            data = file.read(struct.unpack("<QI", head)[0] + 4)
            for entry in parse(data[:-4]).features.feature:
                columns.setdefault(entry.key, []).append(entry.value.int64_list.value[:])
    return _write_parquet(columns, output)


def twin(source, output):
    """It stands for a command on a set, and rewrites the Parquet file that has the same rows."""
    return table(source.with_name("twin.parquet"), output)


def twin_to_jsonl(source, output):
    from pyarrow import parquet

    rows = parquet.read_table(source.with_name("twin.parquet"))
    with (output / "a.jsonl").open("w") as file:
        for batch in rows.to_batches(10_000):
            file.writelines(json.dumps(row) + "\n" for row in batch.to_pylist())
    return len(rows)


def twin_head(source, _output):
    from pyarrow import parquet

    return len(next(parquet.ParquetFile(source.with_name("twin.parquet")).iter_batches(5)).to_pylist())


def twin_search(source, _output):
    from pyarrow import parquet

    return len(parquet.read_table(source.with_name("twin.parquet"), filters=[("id", "<", 3)]).to_pylist())


def copy(source, output):
    import os

    shutil.copytree(source, output / "copy")
    os.sync()


def _tokenizer(source):
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(source.with_name("tokenizer") / "tokenizer.json")).compile()


def packed_rows(source):
    """The documents' ids, each followed by the end token, in batches of rows of 1,025."""
    import numpy as np

    tokenizer, rest, end = _tokenizer(source), np.empty(0, np.int32), [50256]
    with source.open() as file:
        while lines := [line.rstrip("\n") for line in islice(file, 1000)]:
            pieces = [piece for encoding in tokenizer.encode_batch(lines) for piece in (encoding.ids, end)]
            ids = np.concatenate([rest, *pieces], dtype=np.int32, casting="unsafe")
            whole, rest = np.split(ids, [len(ids) // 1025 * 1025])
            yield whole.reshape(-1, 1025)


def text(source, output):
    with (output / "ids.bin").open("wb") as file:
        return sum(file.write(rows.tobytes()) for rows in packed_rows(source)) // (4 * 1025)


def conversations(source, output):
    """It makes no labels, and packs nothing."""
    import numpy as np
    from jinja2 import Template

    config = json.loads((source.with_name("tokenizer") / "tokenizer_config.json").read_text())
    template, tokenizer, count = Template(config["chat_template"], trim_blocks=True), _tokenizer(source), 0
    with source.open() as lines, (output / "ids.bin").open("wb") as file:
        while texts := [template.render(json.loads(line)) for line in islice(lines, 1000)]:
            file.writelines(np.asarray(encoding.ids, np.int32) for encoding in tokenizer.encode_batch(texts))
            count += len(texts)
    return count


def _append_images(images, output):
    from PIL import Image

    count = 0
    with (output / "images.bin").open("wb") as file:
        for data in images:
            image = Image.open(io.BytesIO(data))
            image.draft("RGB", (1, 1))
            image.load()
            file.write(data)
            count += 1
    return count


def image_files(source, output):
    return _append_images((path.read_bytes() for path in source.parent.rglob("*.jpg")), output)


def image_tar(source, output):
    import tarfile

    with tarfile.open(source) as archive:
        members = (member for member in archive if member.name.endswith(".jpg"))
        return _append_images((archive.extractfile(member).read() for member in members), output)


def image_zip(source, output):
    import zipfile

    with zipfile.ZipFile(source) as archive:
        return _append_images(map(archive.read, archive.infolist()), output)


def image_parquet(source, output):
    from pyarrow import parquet

    batches = parquet.ParquetFile(source).iter_batches(1000)
    return _append_images((row["image"]["bytes"] for batch in batches for row in batch.to_pylist()), output)


def masks(source, output):
    """Each mask is saved again as a grey PNG."""
    import numpy as np
    from PIL import Image

    with (output / "masks.bin").open("wb") as file:
        for path in source.rglob("*.png"):
            Image.fromarray(np.asarray(Image.open(path))).save(file, "PNG")
    return image_files(source, output)


def mnist(source, output):
    import gzip

    import numpy as np

    def values(kind, start):
        files = sorted(source.glob(f"*-{kind}-*"))
        return np.concatenate([np.frombuffer(gzip.decompress(f.read_bytes())[start:], "u1") for f in files])

    images = values("images", 16).reshape(-1, 784)
    return _write_parquet({"image": arrow_column(images), "label": values("labels", 8)}, output)


def cifar(source, output):
    import numpy as np

    records = np.concatenate([np.fromfile(path, "u1") for path in source.glob("*.bin")]).reshape(-1, 3073)
    images = records[:, 1:].reshape(-1, 3, 1024).transpose(0, 2, 1).reshape(-1, 3072)
    return _write_parquet({"image": arrow_column(images), "label": records[:, 0]}, output)
