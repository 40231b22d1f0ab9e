"""`stream-dead-letter` writes to a key that no command names, and so that nothing redirects."""

from support.cluster import Cluster, slot_of


def test_dead_letters_go_only_where_clients_will_find_them(fleet, slotwise_only):
    cluster = Cluster(fleet, ["slotwise", "slotwise-1"])
    source, target = cluster.nodes
    source.configure(stream_dead_letter="* 1 :dead")

    def is_given_up(key):
        source.run("XGROUP", "CREATE", key, "g", "$", "MKSTREAM")
        entry = source.run("XADD", key, "*", "f", "v")
        source.run("XREADGROUP", "GROUP", "g", "c", "STREAMS", key, ">")
        is_delivered = source.run("XCLAIM", key, "g", "c", 0, entry) != []
        assert source.run("XPENDING", key, "g")[0] == is_delivered
        source.run("XGROUP", "DESTROY", key, "g")
        return not is_delivered

    names = (f"jobs{number}" for number in range(100))
    untagged = next(name for name in names if cluster.owner(name) is source)
    assert not is_given_up(untagged)
    assert source.run("KEYS", "*") == [untagged]

    key = source.tag() + "jobs"
    assert is_given_up(key)
    cluster.open_slot(slot_of(key), source, target)
    assert is_given_up(key)
    cluster.move_keys([key + ":dead"], source, target)
    assert not is_given_up(key)
    cluster.close_slot(slot_of(key), source, target)
    assert target.run("XLEN", key + ":dead") == 2
    assert int(source.info()["stream_dead_letter_errors"]) == 2
