"""From a folder of simulated cutouts to a trained classifier.

Each galaxy was saved four times, flipped and turned, before anyone split the pictures.
Run it as `python examples/cutout_classifier.py FOLDER`. It needs scikit-learn.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.ensemble import RandomForestClassifier

import astrosplit as asp

PATTERN = "{kind}/{number}.png"


def simulate(folder, galaxies=60):
    """Round and edge-on galaxies in noise. No name says which pictures show one galaxy."""
    rng, (y, x) = np.random.default_rng(0), np.mgrid[-7.5:8, -7.5:8]
    numbers = iter(rng.permutation(4 * galaxies))
    for galaxy in range(galaxies):
        kind, thickness = [("round", 1), ("edge-on", 0.4)][galaxy % 2]
        light = 150 * np.exp(-np.hypot(x, y / thickness) / rng.uniform(2, 4))
        pixels = (light + rng.normal(40, 15, x.shape)).clip(0, 255).astype(np.uint8)
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for copy in (pixels, pixels[::-1], pixels.T, np.rot90(pixels)):
            Image.fromarray(copy).save(folder / kind / f"{next(numbers)}.png")


def features_and_classes(paths):
    """Each picture's pixels from faint to bright, and the name of its folder."""
    pixels = [np.sort(Image.open(path), axis=None) for path in paths]
    return pixels, [path.parent.name for path in paths]


def main(folder):
    simulate(folder / "cutouts")
    result = asp.split(
        folder / "cutouts", asp.Sources("number"), from_name=PATTERN, stratify="kind"
    )
    report = result.write(folder / "split")
    print(f"{report.rows} pictures show {report.groups} galaxies.")

    split = asp.load(folder / "split")
    model = RandomForestClassifier(30, random_state=0)
    model.fit(*features_and_classes(split.paths("train")))
    print(
        f"Accuracy on new galaxies: {model.score(*features_and_classes(split.paths('test'))):.2f}"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
