"""What may befall a project on DuckDB."""

import shutil


def lose_warehouse(box):
    for file in box.folder.glob(".lakefall/*.duckdb*"):
        file.unlink()


def lose_landing(box):
    shutil.rmtree(box.folder / "landing")
    (box.folder / "landing").mkdir()


def back_up(box):
    """Returns the function that puts the warehouse back as it is now."""
    files = {file: file.read_bytes() for file in box.folder.glob(".lakefall/*.duckdb*")}

    def put_back():
        lose_warehouse(box)
        for file, content in files.items():
            file.write_bytes(content)

    return put_back


def kept(box, path, pattern):
    """The lake's one file that matches `pattern`, among those kept of a landing path."""
    manifests = box.folder.glob(".lakefall/lake/files/*/*/manifest.json")
    [folder] = [each.parent for each in manifests if f'"{path}"' in each.read_text()]
    [file] = folder.glob(pattern)
    return file
