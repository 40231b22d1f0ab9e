"""Builds an hnswlib index for nearest.rs, and searches it with each `ef` that comes on standard input.

Each line of output has microseconds of CPU, and then the IDs of every query's neighbours. The first has the time of an
insertion and the true neighbours, and the others the time of a query and what it found. One call into the library
answers all queries, so Python adds nothing to their time.
"""

import sys
import time
from collections.abc import Iterable
from pathlib import Path

import hnswlib
import numpy


def report(seconds: float, ids: Iterable[int]) -> None:
    print(seconds * 1e6, *ids, flush=True)


def main() -> None:
    dimension, m, ef_construction, k = map(int, sys.argv[1:5])
    vectors, queries = (numpy.fromfile(Path(sys.argv[5], name), "<f4").reshape(-1, dimension) for name in ("vectors", "queries"))

    units = vectors / numpy.linalg.norm(vectors, axis=1, keepdims=True)
    truth = []
    for batch in numpy.array_split(queries, len(queries) // 50):
        for cosines in batch @ units.T:
            truth.extend(numpy.argpartition(cosines, -k)[-k:].tolist())
    del units

    index = hnswlib.Index("cosine", dimension)
    index.init_index(len(vectors), m, ef_construction)
    index.set_num_threads(1)
    started = time.thread_time()
    index.add_items(vectors)
    report((time.thread_time() - started) / len(vectors), truth)

    for ef in sys.stdin:
        index.set_ef(int(ef))
        started = time.thread_time()
        found, _ = index.knn_query(queries, k)
        report((time.thread_time() - started) / len(queries), found.flat)


main()
