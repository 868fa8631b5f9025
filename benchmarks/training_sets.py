"""Training sets that are more than a table: a folder of pictures, and a large array."""

import tempfile
from pathlib import Path

import numpy as np
from harness import ASTROSPLIT, PEERS, print_row, time_commands


def pictures(rng, scale):
    """Grey PNG files of 64 by 64 pixels in ten class folders. One in 100 is a turned copy."""
    from PIL import Image

    count, (y, x) = int(1e5 * scale), np.mgrid[-32:32, -32:32]
    with tempfile.TemporaryDirectory() as name:
        folder, out, pixels = Path(name, "cutouts"), Path(name, "out"), None
        for i in range(count):
            light = 200 * np.exp(-np.hypot(x, y) / rng.uniform(2, 9)) + rng.normal(20, 4, x.shape)
            pixels = np.rot90(pixels) if i % 100 == 1 else light.clip(0, 255).astype(np.uint8)
            (folder / str(i % 10)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / f"{i % 10}/{i}.png", compress_level=1)
        flags = ["--from-name", "{kind}/{id}.png", "--id", "id", "--no-html", "--out", out]
        ours = time_commands([[*ASTROSPLIT, "split", folder, *flags]], out)
        hashing = time_commands([[*PEERS, "perceptual_hashes", folder]], out)
        print_row(f"{count:,} pictures, with copies", ours, {"imagehash, hashing only": hashing}, 2)


def array(rng, scale):
    """Stamps of 63 by 63 by 3 float32 values, beside a table of their ids."""
    rows = int(4e9 * scale) // (63 * 63 * 3 * 4)
    with tempfile.TemporaryDirectory() as name:
        table, stamps, out = (Path(name, own) for own in ("alerts.csv", "stamps.npy", "out"))
        np.savetxt(table, rng.integers(0, rows // 4, rows), "%d", header="id", comments="")
        with stamps.open("wb") as stream:
            header = {"descr": "<f4", "fortran_order": False, "shape": (rows, 63, 63, 3)}
            np.lib.format.write_array_header_1_0(stream, header)
            for _ in range(rows):
                stream.write(rng.random((63, 63, 3), np.float32))
        flags = ["--with", stamps, "--id", "id", "--no-html", "--out", out]
        ours = time_commands([[*ASTROSPLIT, "split", table, *flags]], out)
        copying = time_commands([["cp", "--reflink=never", stamps, out]], out)
        print_row(f"An array of {stamps.stat().st_size / 1e9:.2g} GB", ours, {"cp": copying}, 0.5)
