from tests.support.images import mask_png, write_files, write_images, write_masks


def prepare(folder):
    palette = [0, 0, 0, 128, 0, 0, 0, 128, 0, *[0] * 756, 224, 224, 192]
    write_masks(folder / "streets", a=mask_png([[0, 1]], palette), b=mask_png([[0, 0, 2, 255]], palette))
    write_images(folder / "photos", "a.jpg")
    drawing = mask_png([[(0, 0, 0), (128, 64, 128)]])
    write_files(folder, {"drawings/a.png": drawing, "colors.txt": "background 0 0 0\nroad 128 64 128\n"})
