"""Made-up vectors, with one axis for each topic, so that a reader can tell what is near what."""

import math

TOPICS = ("cat", "rain", "bread")
DIMENSIONS = len(TOPICS) + 1


def embed(text: str) -> list[float]:
    """Counts each topic's mentions. A text with none lies on the last axis."""
    counts = [float(text.lower().count(topic)) for topic in TOPICS]
    return [*counts, float(not any(counts))]


def embed_all(texts: list[str]) -> list[list[float]]:
    return [embed(text) for text in texts]


def at_angle(degrees: float) -> list[float]:
    return [math.cos(math.radians(degrees)), math.sin(math.radians(degrees))]


def cosine_distance(degrees: float) -> float:
    return 1 - math.cos(math.radians(degrees))
