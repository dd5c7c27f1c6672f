"""`make demo`: convert, inspect and relocate a little made-up data in a temporary folder."""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw


def make_inputs(folder):
    for kind in ("circle", "square"):
        (folder / "shapes" / kind).mkdir(parents=True)
        for number in range(32):
            image = Image.new("RGB", (64, 64), "white")
            draw = ImageDraw.Draw(image)
            corners = (4 + number // 2, 4, 40 + number // 2, 40)
            (draw.ellipse if kind == "circle" else draw.rectangle)(corners, fill=(8 * number, 90, 200))
            image.save(folder / "shapes" / kind / f"{number}.png")
    (folder / "notes.txt").write_text("".join(f"Line {n}: 你好, MindRecord.\n" for n in range(64)), "utf-8")


def run(folder, line, code=0):
    print(f"\n$ mrtool {line}", flush=True)
    finished = subprocess.run([sys.executable, "-m", "mrtool", *shlex.split(line)], cwd=folder)
    if finished.returncode != code:
        sys.exit(f"The demo expected exit code {code}, not {finished.returncode}.")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_inputs(folder)
        run(folder, "convert images shapes -o shapes.mindrecord --verify")
        run(folder, "convert text notes.txt -o notes.mindrecord --tokenizer bytes --seq-len 32")
        run(folder, "inspect shapes.mindrecord")
        print("\nNow the set is renamed by hand, after which MindSpore refuses it.")
        for suffix in ("", ".db"):
            (folder / f"notes.mindrecord{suffix}").rename(folder / f"train.mindrecord{suffix}")
        run(folder, "inspect --quick train.mindrecord", code=1)
        run(folder, "relocate train.mindrecord")
        run(folder, "relocate train.mindrecord cache/")
        run(folder, "head cache -n 1")


if __name__ == "__main__":
    main()
