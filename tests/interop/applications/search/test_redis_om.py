"""Redis OM's models. Its queries are in dialect 1, but for those with a vector."""

import struct
from datetime import UTC, datetime

import pytest
from redis_om import (
    Coordinates,
    Field,
    GeoFilter,
    HashModel,
    JsonModel,
    KNNExpression,
    Migrator,
    NotFoundError,
    VectorFieldOptions,
    get_redis_connection,
)
from redis_om.model.model import model_registry

from applications.search.embeddings import at_angle, cosine_distance


@pytest.fixture
def connection(server):
    yield get_redis_connection(url=server.url)
    # A migration visits every model that was ever defined.
    model_registry.clear()


def names(query):
    return " ".join(found.name for found in query.all())


def test_hash_models(connection):
    class Person(HashModel, index=True):
        name: str = Field(index=True)
        email: str = Field(index=True)
        age: int = Field(index=True, sortable=True)
        member: bool = Field(index=True)
        bio: str = Field(index=True, full_text_search=True)

        class Meta:
            database = connection

    def by_age(*conditions):
        return names(Person.find(*conditions).sort_by("age"))

    # Ann is there before the index is.
    ann = Person(name="Ann", email="ann@a.example", age=31, member=True, bio="Runs daily").save()
    Migrator(conn=connection).run()
    Person(name="Bob", email="bob@b.example", age=25, member=False, bio="Likes running").save()
    Person(name="Cy", email="cy@a.example", age=47, member=True, bio="Bakes bread").save()
    Person(name="Dee", email="dee@b.example", age=19, member=False, bio="Bakes daily").save()

    assert Person.find(Person.email == "ann@a.example").first() == ann
    assert names(Person.find().sort_by("-age")) == "Cy Ann Bob Dee"
    assert by_age(Person.age >= 25, Person.age < 47) == "Bob Ann"
    assert by_age(Person.name != "Bob") == "Dee Ann Cy"
    assert by_age(Person.name << ["Cy", "Dee"]) == "Dee Cy"
    assert by_age(Person.member == True) == "Ann Cy"  # noqa: E712
    assert by_age(Person.bio % "run") == "Bob Ann"
    assert by_age(Person.bio % "bakes daily") == "Dee"
    assert by_age(Person.name.startswith("De") | Person.email.endswith("a.example")) == "Dee Ann Cy"
    assert by_age(((Person.name == "Ann") & (Person.age > 30)) | ~(Person.age > 20)) == "Dee Ann"
    assert [found.name for found in Person.find().sort_by("age").page(1, 2)] == ["Bob", "Ann"]
    assert Person.find(Person.age > 20).count() == 3

    ann.update(age=18)
    assert by_age() == "Ann Dee Bob Cy"
    assert Person.find(Person.age < 20).delete() == 2
    assert by_age() == "Bob Cy"
    with pytest.raises(NotFoundError):
        Person.get(ann.pk)

    again = Migrator(conn=connection)
    again.detect_migrations()
    assert again.migrations == []


def test_json_models(connection):
    options = VectorFieldOptions.flat(
        VectorFieldOptions.TYPE.FLOAT32, 2, VectorFieldOptions.DISTANCE_METRIC.COSINE
    )

    class Address(JsonModel, index=True):
        city: str = Field(index=True)

        class Meta:
            embedded = True
            database = connection

    class Shop(JsonModel, index=True):
        name: str = Field(index=True)
        rank: int = Field(index=True, sortable=True)
        open: bool = Field(index=True)
        goods: list[str] = Field(index=True)
        address: Address
        branches: list[Address]
        founded: datetime = Field(index=True)
        place: Coordinates = Field(index=True)
        style: list[float] = Field(vector_options=options)
        distance: float | None = Field(None, index=False)

        class Meta:
            database = connection

    def by_rank(*conditions):
        return names(Shop.find(*conditions).sort_by("rank"))

    def add(name, rank, goods, cities, latitude):
        return Shop(
            name=name,
            rank=rank,
            open=rank != 2,
            goods=goods,
            address=Address(city=cities[0]),
            branches=[Address(city=city) for city in cities[1:]],
            founded=datetime(2000 + rank, 1, 1, tzinfo=UTC),
            place=Coordinates(latitude=latitude, longitude=2),
            style=at_angle(30 * rank),
        ).save()

    Migrator(conn=connection).run()
    bakery = add("bakery", 1, ["bread", "cake"], ["Paris", "Le Mans", "Lyon"], 48.8)
    add("cafe", 2, ["cake", "tea"], ["Paris"], 48.9)
    add("grocer", 3, ["tea", "rice"], ["Le Mans", "Lyon"], 48.0)

    assert by_rank(Shop.goods << ["cake"]) == "bakery cafe"
    assert by_rank(Shop.goods >> ["cake"]) == "grocer"
    assert by_rank(Shop.address.city == "Le Mans") == "grocer"
    assert by_rank(Shop.branches.city == "Lyon") == "bakery grocer"
    assert by_rank(Shop.open == True, Shop.address.city == "Paris") == "bakery"  # noqa: E712
    assert by_rank(Shop.name.contains("er")) == "bakery grocer"
    assert by_rank(Shop.founded > datetime(2001, 6, 1, tzinfo=UTC)) == "cafe grocer"
    assert by_rank(Shop.place == GeoFilter(2, 48.85, 20, "km")) == "bakery cafe"

    knn = KNNExpression(2, Shop.style, Shop.distance, struct.pack("<2f", *at_angle(80)))
    assert [(shop.name, shop.distance) for shop in Shop.find(knn=knn).all()] == [
        ("grocer", pytest.approx(cosine_distance(10), abs=1e-5)),
        ("cafe", pytest.approx(cosine_distance(20), abs=1e-5)),
    ]
    assert names(Shop.find(Shop.rank < 3, knn=knn)) == "cafe bakery"

    bakery.update(address__city="Nice")
    assert by_rank(Shop.address.city == "Paris") == "cafe"
    Shop.delete(bakery.pk)
    assert by_rank() == "cafe grocer"
