"""Imports published recipes, and holds each to its library on photos. `scripts/census` runs this."""

import argparse
import collections
import multiprocessing
import os
import re
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from helpers import copy_of_photos
from PIL import Image
from recipes import LIBRARIES

import consistent_preproc as cp

VERDICTS = ("exact", "refused", "different")
LEAST_EXACT = 0.96
BOXES = [(61.3, 20.7, 178.1, 240.9), (-20, 100, 300, 180), (5.5, 4.5, 20.5, 30.5)]


def write_photos(folder):
    """Four photos, and from them a portrait, a thumbnail, a strip, a large one, and one on a white page."""
    copy_of_photos(folder, 4)
    cat, coffee = (Image.open(folder / name).convert("RGB") for name in ("chelsea.png", "coffee.png"))
    page = Image.new("RGB", (620, 877), "white")
    page.paste(cat, (90, 200))
    others = [
        coffee.rotate(90, expand=True).crop((0, 0, 333, 587)),
        cat.resize((43, 29)),
        coffee.crop((0, 170, 599, 231)),
    ]
    for number, photo in enumerate([*others, coffee.resize((2011, 1508)), page]):
        photo.save(folder / f"made-{number}.png", compress_level=1)
    return sorted(folder.iterdir())


def comparator(recipe, photos):
    """The verdict, and its reason."""
    try:
        pipeline = recipe.imported()
    except cp.Error as error:
        return "refused", str(error).partition(": ")[2] or str(error)
    compared = 0
    for photo, box in [(photo, None) for photo in photos] + [(photos[0], box) for box in BOXES * recipe.has_boxes]:
        try:
            theirs = np.asarray(recipe.on_file(photo, *filter(None, [box])))
        except Exception as error:  # some libraries take no strip or thumbnail
            failure = f"{type(error).__name__}: {error}"
            continue
        ours = pipeline.crops(photo, [box])[0] if box else pipeline(photo)
        if (ours.shape, ours.dtype, ours.tobytes()) != (theirs.shape, theirs.dtype, theirs.tobytes()):
            return "different", f"on {photo.name}"
        compared += 1
    return ("exact", "") if compared >= len(photos) - 2 else ("different", f"the library fails: {failure}")


def key_of(job):
    recipe = LIBRARIES[job[0]].recipe(job[1])
    return recipe and (job[0], recipe.key)


def verdict_of(job):
    library, name, photos = job
    return comparator(LIBRARIES[library].recipe(name), photos)


def take_census(libraries, pattern, photos):
    jobs = [(library, name) for library in libraries for name in LIBRARIES[library].names() if re.search(pattern, name)]
    with multiprocessing.get_context("spawn").Pool(initializer=warnings.simplefilter, initargs=["ignore"]) as pool:
        alike = collections.defaultdict(list)
        for job, key in zip(jobs, pool.map(key_of, jobs, chunksize=8)):
            alike[key].append(job)
        print(
            f"{len(alike.pop(None, []))} names have no recipe for images; {len(alike)} recipes differ", file=sys.stderr
        )
        verdicts = pool.imap(verdict_of, [(*group[0], photos) for group in alike.values()])
        for group, (verdict, why) in zip(alike.values(), verdicts):
            if verdict != "exact":
                print(f"{verdict}: {len(group)} like {' '.join(group[0])}: {why[:200]}", file=sys.stderr, flush=True)
            yield from ((library, verdict) for library, _ in group)


def main():
    parser = argparse.ArgumentParser(description="The share of published recipes that import exactly.")
    parser.add_argument("libraries", nargs="*", metavar="LIBRARY", help=f"of {', '.join(LIBRARIES)}; by default all")
    parser.add_argument("--only", default="", metavar="REGEX", help="for the recipes' names")
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", TRANSFORMERS_VERBOSITY="error")
    with tempfile.TemporaryDirectory() as folder:
        libraries = options.libraries or list(LIBRARIES)
        counts = collections.Counter(take_census(libraries, options.only, write_photos(Path(folder))))
    print("| Library | Recipes | Exact | Refused | Accepted but different |\n|---|--:|--:|--:|--:|")
    rows = {library: [counts[library, verdict] for verdict in VERDICTS] for library in libraries}
    rows["all"] = exact, refused, different = [sum(column) for column in zip(*rows.values())]
    for library, row in rows.items():
        print(f"| {library} | {sum(row)} | {row[0]} ({row[0] / max(sum(row), 1):.1%}) | {row[1]} | {row[2]} |")
    is_whole = not (options.libraries or options.only)
    return int(different > 0 or not exact or (is_whole and exact < LEAST_EXACT * (exact + refused)))


if __name__ == "__main__":
    sys.exit(main())
