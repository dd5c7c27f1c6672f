from tests.doc_inputs import readme
from tests.support.judge import write_with_mindspore

SCHEMA = {"label": {"type": "int32"}}
SCRIPT = f"""
import sys
from mindspore.mindrecord import FileWriter

writer = FileWriter(sys.argv[2], 2)
writer.add_schema({SCHEMA})
writer.write_raw_data([{{"label": n}} for n in range(100)])
writer.commit()
"""


def prepare(folder):
    readme.prepare(folder)
    (folder / "create_data.py").write_text(SCRIPT)
    write_with_mindspore(folder / "old.mindrecord", SCHEMA, [{"label": n} for n in range(100)], shards=2)
